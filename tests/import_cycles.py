"""A contract for import-linter: no module imports itself, by any chain of imports.

Imports in functions and under `TYPE_CHECKING` count. Its own `acyclic_siblings` does not see a
cycle that goes through a package's `__init__`.
"""

from graphlib import CycleError, TopologicalSorter

from importlinter import Contract, ContractCheck, output


class NoCycles(Contract):
    def check(self, graph, verbose):
        try:
            TopologicalSorter({name: loaded_by(name, graph) for name in graph.modules}).prepare()
        except CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1][::-1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(check.metadata["cycle"]))


def loaded_by(importer, graph):
    """Importing a module also runs the packages above it, but for those that we are inside."""
    imported = graph.find_modules_directly_imported_by(importer)
    return imported.union(*map(packages_above, imported)) - (
        (packages_above(importer) | {importer}) - imported
    )


def packages_above(module):
    return {module[:at] for at, character in enumerate(module) if character == "."}
