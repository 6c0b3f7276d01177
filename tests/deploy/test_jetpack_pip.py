"""The build under JetPack 6's pip, which sees the system's old packages. The whole install is in test_stand_ins.py."""

import os
import subprocess
import zipfile

import pytest

from tests.deploy.systems import JETPACK_6_PIP, PROJECT, jetpack_6_python

CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return jetpack_6_python(tmp_path_factory.mktemp("jetpack"), JETPACK_6_PIP)


def wheel_of(python, project, folder):
    command = [python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, project]
    return subprocess.run(command, capture_output=True, text=True, env=CLEAN, cwd=folder)


def test_the_wheel_builds_with_its_models_and_kernels(python, tmp_path):
    done = wheel_of(python, PROJECT, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    with zipfile.ZipFile(next(tmp_path.glob("edgeinspect-*.whl"))) as wheel:
        assert wheel.read("edgeinspect/packaged/bamboo.onnx") == (PROJECT / "engines/bamboo-fast.onnx").read_bytes()
        assert "edgeinspect/inference/cuda/kernels.cu" in wheel.namelist()


def test_the_stand_in_leaks_the_systems_packages_into_a_build_as_jetpack_does(python, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]')
    (tmp_path / "b.py").write_text("import packaging\nraise SystemExit(f'packaging {packaging.__version__}')")
    done = wheel_of(python, tmp_path, tmp_path)
    assert "packaging 21.3" in done.stdout + done.stderr
