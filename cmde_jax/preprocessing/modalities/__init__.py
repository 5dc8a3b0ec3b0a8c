"""Reading and encoding of images and embeddings."""
