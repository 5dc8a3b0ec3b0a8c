"""Conversion of molecules to graphs of their heavy atoms and isotopic hydrogens, with RDKit."""

from typing import Any

import networkx as nx

from cmde_jax.errors import InputError

MAX_CIP_ITERATIONS = 1_250_000  # About one second. Highly symmetric cages can take far longer.
SUPPORTED_CHIRAL_TAGS = ("CHI_UNSPECIFIED", "CHI_TETRAHEDRAL_CW", "CHI_TETRAHEDRAL_CCW")


def build_molecule_graph(molecule: Any, source: str) -> nx.Graph:
    """Return the graph of `molecule`, which is a SMILES string or an RDKit molecule.

    Isotopes and stereochemistry are attributes of only the atoms that have them. A radical needs no
    attribute, as the atom's element, charge, hydrogens and bonds determine it. `source` identifies
    the molecule in error messages.
    """
    parsed = _parse_molecule(molecule, source)
    graph = nx.Graph()
    for atom in parsed.GetAtoms():
        graph.add_node(
            atom.GetIdx(),
            element=f"element {atom.GetSymbol()}",  # A bare Na would read as missing.
            hydrogens=atom.GetTotalNumHs(),
            charge=atom.GetFormalCharge(),
            aromatic=int(atom.GetIsAromatic()),
            isotope=f"isotope {atom.GetSymbol()}{mass}" if (mass := atom.GetIsotope()) else None,
            chirality=_describe_configuration([atom]),
            bond_stereo=_describe_configuration(atom.GetBonds()),
        )
    for bond in parsed.GetBonds():
        graph.add_edge(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx(), bond=str(bond.GetBondType()))
    return graph


def _parse_molecule(molecule: Any, source: str) -> Any:
    """Return a new RDKit molecule with implicit hydrogens and Cahn-Ingold-Prelog (CIP) labels."""
    try:
        from rdkit import Chem  # An optional dependency.
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "Text treatments are read as SMILES, which needs RDKit. Install it with: pip install "
            "rdkit. If they are the names of a few arms, use CMDE instead."
        ) from error
    is_text = isinstance(molecule, str)
    parsed = _parse_smiles(molecule, sanitize=True) if is_text else molecule
    if not isinstance(parsed, Chem.Mol) or parsed.GetNumAtoms() == 0:
        raise InputError(
            f"{source} is {molecule!r}, which is not a valid SMILES string, a networkx graph or a "
            "number. Correct it or drop the row. For the names of a few arms, use CMDE."
        )
    # Sanitization discards the chirality of allenes, so the check needs the molecule as written.
    _check_stereochemistry(_parse_smiles(molecule, sanitize=False) if is_text else parsed, source)
    parsed = Chem.RemoveHs(parsed)
    try:
        Chem.AssignCIPLabels(parsed, maxRecursiveIterations=MAX_CIP_ITERATIONS)
    except RuntimeError as error:
        message = f"{source} has stereochemistry that RDKit cannot label. Remove its stereo marks."
        raise InputError(message) from error
    return parsed


def _parse_smiles(smiles: str, sanitize: bool) -> Any:
    from rdkit import Chem, rdBase

    options = Chem.SmilesParserParams()
    options.parseName = False  # Otherwise 'C CO' would be methane, named CO.
    options.sanitize = options.removeHs = sanitize
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(smiles.strip(), options)


def _check_stereochemistry(molecule: Any, source: str) -> None:
    """Reject stereochemistry that CIP labels cannot express, as isomers would be merged."""
    for atom in molecule.GetAtoms():
        tag = str(atom.GetChiralTag())
        bonds = [str(bond.GetBondType()) for bond in atom.GetBonds()]
        is_chiral_allene = tag != "CHI_UNSPECIFIED" and bonds == ["DOUBLE", "DOUBLE"]
        if is_chiral_allene or tag not in SUPPORTED_CHIRAL_TAGS:
            raise InputError(
                f"{source} has a non-tetrahedral stereocentre on {atom.GetSymbol()}, which is not "
                "supported. Remove its @ mark to pool the isomers, or pass the molecules as "
                "vectors of descriptors."
            )
    if any(str(group.GetGroupType()) != "STEREO_ABSOLUTE" for group in molecule.GetStereoGroups()):
        raise InputError(
            f"{source} has an AND or OR stereo group, which is not supported. Write one "
            "stereoisomer, or remove the group and its @ marks to denote the mixture."
        )


def _describe_configuration(atoms_or_bonds: Any) -> str | None:
    """Return the CIP labels as text that survives case folding, or None if there are none."""
    codes = sorted(item.GetProp("_CIPCode") for item in atoms_or_bonds if item.HasProp("_CIPCode"))
    labels = [f"pseudo {code.upper()}" if code.islower() else code for code in codes]
    return f"configuration {' '.join(labels)}" if labels else None
