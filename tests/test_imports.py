from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def check_for_circles(*packages):
    """grimp counts the imports inside functions, and those for type checking."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()


def test_no_modules_import_each_other_in_a_circle():
    check_for_circles("configs", "models", "pipeline", "storage", "tasks")


def test_a_circle_through_a_function_is_found(tmp_path, monkeypatch):
    (tmp_path / "ring").mkdir()
    modules = {"__init__": "", "a": "import ring.b", "b": "def f():\n    import ring.a"}
    for name, code in modules.items():
        (tmp_path / f"ring/{name}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CycleError):
        check_for_circles("ring")
