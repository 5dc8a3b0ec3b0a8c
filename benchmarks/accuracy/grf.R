# Fit grf's causal forest to DIRECTORY/train.csv, whose columns are y, t and the covariates.
# Write the effects and their variances to DIRECTORY/predictions.csv: at DIRECTORY/test.csv if it
# exists, and otherwise out of bag at the training rows.
# Usage: Rscript grf.R DIRECTORY TREE_COUNT SEED

arguments <- commandArgs(trailingOnly = TRUE)
get_path <- function(name) file.path(arguments[1], name)
read_matrix <- function(name) as.matrix(read.csv(get_path(name), header = FALSE))

train <- read_matrix("train.csv")
forest <- grf::causal_forest(
  train[, -(1:2), drop = FALSE], train[, 1], train[, 2],
  num.trees = as.integer(arguments[2]), seed = as.integer(arguments[3]),
  num.threads = 1, compute.oob.predictions = FALSE
)
x_test <- if (file.exists(get_path("test.csv"))) read_matrix("test.csv")
predictions <- predict(forest, x_test, estimate.variance = TRUE, num.threads = 1)
write.csv(predictions, get_path("predictions.csv"), row.names = FALSE)
