"""What import-linter's contracts cannot say."""

import graphlib
import sys

import grimp

from tests.surface.listing import PACKAGES

GRAPH = grimp.build_graph(
    *PACKAGES, include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
)


def test_there_is_no_import_cycle_late_imports_included():
    imports = {name: GRAPH.find_modules_directly_imported_by(name) for name in GRAPH.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_the_spec_imports_only_the_standard_library_and_icontract():
    used = GRAPH.find_upstream_modules("harness_spec", as_package=True)
    assert used - sys.stdlib_module_names == {"icontract"}
