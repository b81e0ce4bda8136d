"""Which plan `fix` finds, through the whole command, on tiny real wheels."""

import shutil

import pytest
from packaging.version import Version

from envdoctor.model.actions import Remove
from envdoctor.model.findings import Diagnosis, Fix
from envdoctor.repair.cures import is_curable
from envdoctor.repair.releases import newest_without_fault
from tests.conftest import write
from tests.repair.conftest import said

OLD, NEW = "old = 1", "new = 1"


def publish(target, name, releases, **options):
    """`releases` has each one's source by its version. They come out a year apart, from 2010."""
    for year, (version, source) in enumerate(releases.items(), 2010):
        target.index.add(name, version, source, date=f"{year}-01-01", **options)


def app(target, version="1.0", source="from hub import old", date="2010-06-01", name="app", requires=("hub",)):
    target.index.add(name, version, source, requires=[*requires, "numpy"], date=date)


def repaired(target, *arguments):
    """The versions that differ afterwards."""
    before = target.versions()
    done = target.fix("--yes", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    after = target.versions()
    return {name: after.get(name) for name in before.keys() | after.keys() if before.get(name) != after.get(name)}, done


class Listed:
    def __init__(self, versions):
        self.newest_first = sorted(map(Version, versions), reverse=True)

    def below(self, version, *, by_series):
        for each in self.newest_first:
            if each.release[:2] < version.release[:2] if by_series else each < version:
                yield (version := each)


@pytest.mark.parametrize("likely", [None, "0.3.0"])
def test_bisection_finds_the_last_release_before_any_fault_in_few_tries(likely):
    releases = Listed(f"0.{minor}.{patch}" for minor in range(1, 26) for patch in range(3))
    for first_faulty, last_free in zip(releases.newest_first, releases.newest_first[1:], strict=False):
        if likely is None or first_faulty > Version(likely):
            tried = set()

            def has_fault(version, first_faulty=first_faulty, tried=tried):
                tried.add(version)
                return version >= first_faulty

            found = newest_without_fault(releases, releases.newest_first[0], has_fault, likely and Version(likely))
            assert (found, len(tried) <= (7 if likely else 12)) == (last_free, True)


@pytest.mark.parametrize("has_dates", [True, False])
def test_the_provider_goes_back_to_its_newest_release_that_fits(target, has_dates):
    target.index.has_dates = has_dates
    publish(target, "hub", {"0.9": "", "1.0": OLD, "1.1": OLD, "1.2.0": OLD, "1.2.1": NEW, "2.0": NEW})
    app(target, date="2011-06-01")
    app(target, "2.0", "from hub import new", date="2020-01-01")
    target.install("app==1.0", "hub==2.0", "numpy")
    changes, done = repaired(target)
    assert changes == {"hub": "1.2.0"}
    assert "hub 2.0 → 1.2.0 the newest release with which app imports" in said(done)


def test_a_provider_that_is_too_old_goes_forward_to_the_importers_time(target):
    publish(target, "hub", {"1.0": OLD, "2.0": NEW, "3.0": ""})
    app(target, source="from hub import new", date="2011-06-01")
    target.install("app", "hub==1.0", "numpy")
    assert repaired(target)[0] == {"hub": "2.0"}


def test_a_pinned_provider_stays_where_the_importer_can_move(target):
    publish(target, "hub", {"1.0": OLD, "2.0": NEW})
    app(target)
    app(target, "2.0", "from hub import new", date="2020-01-01")
    target.install("app==1.0", "hub==2.0", "numpy")
    write(target.project / "requirements.txt", "hub==2.0\n")
    assert repaired(target)[0] == {"app": "2.0"}


def test_a_pin_gives_way_only_when_it_must_and_the_plan_says_so(broken):
    write(broken.project / "requirements.txt", "hub==2.0\napp==1.0\n")
    changes, done = repaired(broken)
    assert changes == {"hub": "1.1"}
    assert "It goes against hub==2.0 in" in said(done)


def test_a_requirement_that_holds_now_still_holds(target):
    publish(target, "hub", {"1.0": OLD, "2.0": NEW})
    app(target)
    target.index.add("plugin", "1.0", requires=["hub>=2"])
    app(target, "1.0", "", name="other", requires=["hub"])
    app(target, "2.0", "", name="other", requires=["hub>=2", "plugin"])
    target.install("app", "hub==2.0", "other==2.0", "plugin", "numpy")
    assert repaired(target)[0] == {"hub": "1.0", "other": "1.0", "plugin": None}


def test_a_fault_behind_another_is_cured_too(target):
    publish(target, "hub", {"1.0": OLD, "2.0": NEW})
    publish(target, "setuptools", {"80.0": "", "82.0": ""})
    target.index.add("setuptools", "80.0", files={"pkg_resources/__init__.py": ""})
    app(target, source="from hub import old\nimport pkg_resources")
    target.install("app", "hub==2.0", "numpy")
    assert repaired(target)[0] == {"hub": "1.0", "setuptools": "80.0"}


def test_a_fault_that_names_no_other_side_is_traced_to_one_dependency(target):
    for name in ("one", "two", "three"):
        publish(target, name, {"1.0": "size = 1", "1.1": "size = 1", "2.0": f"size = {int(name != 'two')}"})
    app(target, source="import one, three, two; 1 / two.size", requires=["one", "two", "three"])
    target.install("app", "one", "two", "three", "numpy")
    assert repaired(target)[0] == {"two": "1.1"}


def test_a_change_that_a_later_one_makes_needless_is_dropped(target):
    publish(target, "hub", {"1.0": OLD, "2.0": NEW})
    app(target, "1.0", "from hub import old; from numpy import gone")
    app(target, "2.0", "from hub import new", date="2020-01-01")
    target.install("app==1.0", "hub==2.0", "numpy")
    assert repaired(target)[0] == {"app": "2.0"}


def test_removing_what_is_broken_is_no_cure():
    finding = Diagnosis("extension.abi-mismatch", "fail", "", (), Fix("Remove it.", (Remove(("torchtext",)),)))
    assert not is_curable(finding)


def test_the_codes_own_import_is_a_side_too(target):
    publish(target, "hub", {"1.0": OLD, "1.1": OLD, "2.0": NEW})
    target.install("hub", "numpy")
    assert repaired(target, "--for-code", write(target.project / "train.py", "from hub import old"))[0] == {
        "hub": "1.1"
    }


def test_with_one_fault_that_has_no_cure_nothing_changes(broken):
    app(broken, source="from hub import never", name="hopeless")
    broken.install("hopeless")
    before = broken.snapshot()
    done = broken.fix("--yes")
    assert (done.returncode, broken.snapshot()) == (1, before)
    assert "Older releases of hub" in said(done)
    assert repaired(broken, "--ignore", "package.incompatible:hopeless")[0] == {"hub": "1.1"}


@pytest.mark.parametrize("in_the_stack", [True, False])
def test_a_cure_that_breaks_a_package_which_the_code_does_not_use_is_no_cure(broken, in_the_stack):
    broken.index.add("modern", "1.0", "from hub import new", requires=["hub", "numpy"] if in_the_stack else ["hub"])
    broken.install("modern")
    before = broken.snapshot()
    done = broken.fix("--yes", "--for-code", write(broken.project / "train.py", "import app"))
    assert (done.returncode, broken.snapshot()) == (1, before)
    assert "modern 1.0 cannot be imported with hub 1.1" in said(done)


def test_what_is_required_is_never_moved_and_a_target_gpu_keeps_the_backup(broken):
    app(broken, "2.0", "from hub import new", date="2024-01-01")
    shutil.rmtree(broken.cache)  # It may hold the index's page from before that
    assert repaired(broken, "--require", "hub==2.0", "--for-gpu", "H100")[0] == {"app": "2.0"}
    assert broken.fix("--undo").returncode == 0


def test_a_package_of_a_private_index_is_not_taken_from_another(broken):
    broken.folder = broken.folder.rename(broken.project / ".venv")
    write(broken.project / "uv.lock", "version = 1")
    write(broken.project / "pyproject.toml", '[tool.uv.sources]\nhub = { index = "private" }')
    done = broken.fix("--yes")
    assert (done.returncode, "Trying" in done.stderr) == (1, False)


def test_check_fails_an_environment_whose_repair_was_cut_off(target):
    write(target.folder / ".envdoctor/pending/journal", "")
    done = target.check("--quick")
    assert done.returncode == 1
    assert "envdoctor fix --undo" in done.stdout
