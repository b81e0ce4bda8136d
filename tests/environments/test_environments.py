"""The doctor on real installs: `pytest -m slow tests/environments`. uv must find Python 3.8 and 3.10 to 3.12."""

import json
import re
import shlex
import shutil

import pytest

from tests.conftest import check_json, command, environment, failures
from tests.environments.builder import build, install_cuobjdump
from tests.environments.catalog import A100, BROKEN, HEALTHY

pytestmark = pytest.mark.slow

PYTORCH_INDEX = "download.pytorch.org"


@pytest.fixture(scope="module")
def cuobjdump(tmp_path_factory):
    return install_cuobjdump(tmp_path_factory.mktemp("tools"))


@pytest.fixture(scope="class")
def built(case, cuobjdump, tmp_path_factory):
    if case.recipe.installer == "conda" and not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    with build(case.recipe, tmp_path_factory.mktemp("real") / "env", environment(CUOBJDUMP=cuobjdump)) as made:
        yield made


@pytest.fixture(scope="class")
def report(case, built):
    return check(built, *case.target)


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name, scope="class")


def check(built, *arguments):
    return check_json("--no-redact", *arguments, env=built.variables, cwd=built.folder)


def findings(report):
    return json.dumps(report["findings"], indent=1)


def torch_install(built):
    """Changes when torch is installed again, even in the same version."""
    return [(folder.name, folder.stat().st_mtime_ns) for folder in built.site.glob("torch-*-info")]


@each(HEALTHY)
class TestHealthy:
    def test_it_works(self, case, built):
        done = built.run(*built.proof_command(case.proof))
        assert done.returncode == 0, done.stdout

    def test_it_passes(self, built):
        report = check(built)
        assert failures(report) == [], findings(report)

    def test_it_passes_from_files_alone(self, built):
        report = check(built, "--quick")
        assert failures(report) == [], findings(report)

    def test_it_suits_an_a100_if_built_for_cuda(self, case, built):
        report = check(built, *A100)
        assert failures(report) == ([] if case.cuda else ["torch.cpu-build"]), findings(report)


@each(BROKEN)
class TestBroken:
    """The tests of one case share its environment, so the one that cures it comes last."""

    def test_the_fault_is_real(self, case, built):
        done = built.run(*built.proof_command(case.proof))
        assert done.returncode != 0
        assert re.search(case.error, done.stdout), done.stdout

    def test_the_cause_is_named(self, case, report):
        assert tuple(failures(report)) == case.causes, findings(report)
        assert report["findings"][0]["cause"] == case.causes[0]

    def test_the_cause_is_named_from_files_alone(self, case, built):
        report = check(built, "--quick", *case.target)
        assert tuple(failures(report)) == case.causes, findings(report)
        assert report["findings"][0]["cause"] == case.causes[0]

    def test_the_repair_cures_and_is_undone(self, case, built, report):
        """What it does not cure needs a variable changed, a compiler, or one of conda's own builds."""
        commands = "\n".join(line for finding in report["findings"] for line in finding["fix"]["commands"])
        if PYTORCH_INDEX in commands:
            pytest.skip("needs PyTorch's index")
        by_hand = case.cure_compiles or re.search(r"^(export|unset|micromamba) ", commands, re.MULTILINE)
        torch_before = torch_install(built)
        done = built.run(*command("fix", "--yes", *case.target))
        print(done.stdout)
        proof = built.run(*built.proof_command(case.proof))
        assert (done.returncode, proof.returncode == 0) == ((1, False) if by_hand else (0, True)), proof.stdout
        assert case.torch_at_fault or torch_install(built) == torch_before
        assert built.run(*command("fix", "--undo")).returncode == done.returncode
        assert built.run(*built.proof_command(case.proof)).returncode != 0

    def test_the_fix_cures(self, case, built, report):
        assert all(finding["fix"]["commands"] for finding in report["findings"] if finding["severity"] == "fail")
        fix = "\n".join(line for finding in report["findings"] for line in finding["fix"]["commands"])
        print(fix)
        assert fix
        assert ("uv pip" if case.recipe.installer != "uv" else "-m pip") not in fix

        if case.cure_compiles or PYTORCH_INDEX in fix:
            assert case.cure_text, "the default index has a cure"
            assert [pattern for pattern in case.cure_text if not re.search(pattern, fix)] == []
            assert built.run("bash", "-n", "-c", fix).returncode == 0
            return

        torch_before = torch_install(built)
        # One shell, because a fix may be an export. The proof runs again, so the doctor is not its own judge.
        after = [built.proof_command(case.proof), command("check", *case.target)]
        done = built.run("bash", "-e", "-c", "\n".join([fix, *map(shlex.join, after)]))
        assert done.returncode == 0, done.stdout
        assert case.torch_at_fault or torch_install(built) == torch_before
