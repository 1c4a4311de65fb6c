import os

import pytest

from strictmocks.mutate.workspace import workspace
from support.projects import CALC, TEST_CALC, Project

TEST_SHOP = TEST_CALC.replace("from calc", "from shop.calc")
# What setuptools installs for an editable project that is not simply a folder on the path.
FINDER = """
import importlib.util, sys

class Finder:
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {init!r})

sys.meta_path.append(Finder)
"""


def shop(base, package="src/shop", files=None):
    project = Project(base, {f"{package}/calc.py": CALC, "test_calc.py": TEST_SHOP} | (files or {}))
    project.bug("a", f"{package}/calc.py")
    return project


def assert_caught(project, *words, **keywords):
    before = project.snapshot()
    ran = project.mutate(*words, PYTHONDONTWRITEBYTECODE="", **keywords)
    assert set(ran.verdicts.values()) == {"caught"}, ran.out
    assert project.snapshot() == before


def test_pythonpath_in_the_settings_with_importlib_mode(tmp_path):
    ini = "[pytest]\npythonpath = src\naddopts = --import-mode=importlib\nfilterwarnings = error"
    assert_caught(shop(tmp_path, files={"pytest.ini": ini, "src/shop/__init__.py": ""}))


def test_a_namespace_package_on_an_absolute_pythonpath_beside_a_sitecustomize(tmp_path):
    files = {"conftest.py": "import os, shop.other\nassert os.environ['CUSTOMIZED']"}
    project = shop(tmp_path, files=files)
    (elsewhere := tmp_path / "elsewhere").joinpath("shop").mkdir(parents=True)
    (elsewhere / "shop" / "other.py").touch()
    (elsewhere / "sitecustomize.py").write_text("import os\nos.environ['CUSTOMIZED'] = '1'")
    assert_caught(project, PYTHONPATH=f"{project.root / 'src'}{os.pathsep}{elsewhere}")


def test_an_editable_install_by_finder(tmp_path):
    """The folder's name is only like that of site-packages."""
    init = "python-packages/lib/__init__.py"
    project = shop(tmp_path, "python-packages/lib", {init: ""})
    site = project.make_environment(tmp_path / "env")
    (site / "finder.py").write_text(FINDER.format(init=str(project.root / init)))
    (site / "shop.pth").write_text("import finder")
    assert_caught(project, "--fresh")


def test_a_project_that_is_itself_a_pytest_plugin_and_tests_itself_with_pytester(tmp_path):
    test = """
        import pytest

        @pytest.mark.parametrize("how", ["inprocess", "subprocess"])
        def test_double(pytester, how):
            pytester.makepyfile("def test_it(six): assert six == 6")
            getattr(pytester, f"runpytest_{how}")("-p", "shop").assert_outcomes(passed=1)
    """
    plugin = "import pytest, shop.calc\n\n@pytest.fixture\ndef six(): return shop.calc.double(3)"
    ini = "[pytest]\naddopts = -p pytester -p shop\nfilterwarnings = error"
    files = {"test_calc.py": test, "shop/__init__.py": "", "shop/plugin.py": plugin}
    project = shop(tmp_path, "shop", files | {"pytest.ini": ini})
    site = project.make_environment(tmp_path / "env")
    (site / "shop.pth").write_text(str(project.root))
    (site / "shop-1.dist-info").mkdir()
    (site / "shop-1.dist-info" / "METADATA").write_text("Name: shop\nVersion: 1")
    (site / "shop-1.dist-info" / "entry_points.txt").write_text("[pytest11]\nshop = shop.plugin")
    for name, how in [("a", "inprocess"), ("b", "subprocess")]:
        project.bug(name, "shop/calc.py", red=[f"test_calc.py::test_double[{how}]"])
    assert_caught(project)


@pytest.mark.parametrize("package", ["src/shop", "shop"])
def test_an_install_that_is_not_editable_is_named(tmp_path, package):
    """In the flat layout the test imports the copy too, which would hide the cause."""
    test = """
        import subprocess, sys, shop.calc

        def test_double():
            code = "from shop.calc import double; assert double(3) == 6"
            subprocess.run([sys.executable, "-c", code], cwd="/", check=True)
    """
    project = shop(tmp_path, package, {"test_calc.py": test, f"{package}/__init__.py": ""})
    installed = project.make_environment(project.root / ".venv") / "shop"
    project.write({installed / "calc.py": CALC, installed / "__init__.py": ""})
    bug = project.mutate().bugs["a"]
    assert bug["verdict"] == "not-loaded"
    assert f"{installed}/calc.py, an installed copy" in bug["cause"]
    assert "pip install -e ." in bug["cause"]


def test_a_monorepo_from_its_top_uses_each_packages_settings(tmp_path):
    project = Project(tmp_path)
    for name in "ab":
        project.write(
            {
                f"{name}/pytest.ini": f"[pytest]\npythonpath = lib_{name}",
                f"{name}/lib_{name}/calc.py": CALC,
                f"{name}/test_calc.py": TEST_CALC,
            }
        )
        project.bug(name, f"{name}/lib_{name}/calc.py", red=[f"{name}/test_calc.py::test_double"])
    assert_caught(project)


def test_a_monorepo_from_one_package_has_its_neighbours_and_the_top_settings(tmp_path):
    files = {"pytest.ini": "[pytest]\npythonpath = shared", "shared/common.py": ""}
    files |= {"apps/a/calc.py": "import common\n" + CALC, "apps/a/test_calc.py": TEST_CALC}
    project = Project(tmp_path, files)
    project.bug("a", into="apps/a/mutation")
    project.commit()
    assert_caught(project, cwd="apps/a")


def test_an_ignored_file_takes_a_bug_only_when_asked_for(tmp_path):
    project = shop(tmp_path, "shop", {".gitignore": "shop/"})
    ran = project.mutate()
    assert ran.code == 2
    assert "To include it: --also-copy shop/calc.py" in ran.err
    assert_caught(project, "--also-copy", "shop")


def test_the_copy_has_what_imports_need_and_nothing_else_that_is_ignored(tmp_path):
    needed = ["shop/_version.py", "shop/fast.so", "shop/gen/__init__.py", "s.egg-info/x", ".env"]
    unneeded = ["dev.db", "build/lib/a.py", "mutants/mutmut-stats.json", "mutants/test_a.py"]
    ignore = "_version.py\n*.so\ngen/\n*.egg-info\n.env\n*.db\nbuild/"
    kept = ["shop/a.py", ".gitignore"]
    project = Project(tmp_path, dict.fromkeys(needed + unneeded + kept, ignore))
    with workspace(project.root) as space:
        files = [file for file in space.copy.rglob("*") if file.is_file()]
        assert {file.relative_to(space.copy).as_posix() for file in files} == {*needed, *kept}


def test_no_link_in_the_copy_leads_to_the_working_tree_or_to_a_file_outside(tmp_path):
    project = Project(tmp_path, {".gitignore": "logs/", "logs/old": "old", "data/a": "a"})
    (tmp_path / "outside").write_text("outside")
    links = {"l1": "logs/old", "l2": project.root / "data", "l3": "../outside", "l4": "logs/new"}
    for name, target in links.items():
        (project.root / name).symlink_to(target)
    with workspace(project.root) as space:
        assert [(space.copy / name).read_text() for name in ("l1", "l2/a", "l3")] == [
            "old",
            "a",
            "outside",
        ]
        assert all((space.copy / name).resolve().is_relative_to(space.copy) for name in links)
