"""Each call's stack equals Python's own, on every supported build."""

import pytest

from tests.stacks.pythons import EVERY_BUILD, PROGRAMS, STATIC, Python, builds

SHAPES = (
    *("generators", "coroutines", "specialised", "through_c", "odd_names", "far_lines"),
    *("made_again", "in_threads", "on_every_line", "120"),
)


@pytest.mark.parametrize("build", ["own", *EVERY_BUILD])
def test_stacks_equal_pythons_own(tmp_path, build):
    python = Python(build, tmp_path)
    python.run("shapes.py", *SHAPES)
    (process,) = python.processes()
    process.check_calls(at_least=2000)
    stacks = [str(stack) for stack in process.stacks().values()]
    assert len(stacks) == len(set(stacks))
    assert python.notes() == []


@pytest.mark.parametrize("build", STATIC)
def test_a_forked_child_has_stacks_of_its_own(tmp_path, build):
    python = Python(build, tmp_path)
    python.run("shapes.py", "generators", "in_a_child", "3")
    processes = python.processes()
    assert len(processes) == 2
    for process in processes:
        process.check_calls(at_least=2)


@pytest.mark.parametrize("build", STATIC)
def test_deep_recursion_keeps_both_ends_and_then_only_the_innermost(tmp_path, build):
    python = Python(build, tmp_path)
    python.run("shapes.py", "900", "5000")
    (process,) = python.processes()
    deep, deeper = (process.stacks()[row.stack] for row in process.calls[:2])
    truth, left_out = process.truth(), [["", 0, "..."]]
    assert deep == truth["1"][:100] + left_out + truth["1"][-50:]
    assert deeper == truth["2"][:100] + left_out + truth["2"][100:150]


@pytest.mark.parametrize("build", STATIC)
def test_a_call_from_the_autograd_thread_has_the_stack_of_backward(tmp_path, build):
    python = Python(build, tmp_path)
    python.run("autograd.py")
    (process,) = python.processes()
    process.check_calls(at_least=3)


@pytest.mark.slow
@pytest.mark.parametrize("build", STATIC)
def test_calls_during_the_interpreters_shutdown_do_no_harm(tmp_path, build):
    python = Python(build, tmp_path, export="none")
    for _ in range(10):
        assert b"AllReduce" in python.run("shutdown.py")


def test_the_site_is_the_innermost_frame_of_the_jobs_own(tmp_path):
    python = Python("own", tmp_path)
    package = tmp_path / "venv/lib/python3.11/site-packages/wrapper.py"
    package.parent.mkdir(parents=True)
    package.write_text(
        "def reduce(nccl):\n    nccl.LIBRARY.ncclAllReduce(0, 0, 1, 7, 0, nccl.COMM, 0)\n"
    )
    script = tmp_path / "=train.py"
    script.write_text(
        "import contextlib, nccl, wrapper\n"
        "def evaluate():\n"
        "    with contextlib.ExitStack() as stack:\n"
        "        stack.callback(wrapper.reduce, nccl)\n"
        "evaluate()\n"
    )
    python.env["PYTHONPATH"] = f"{package.parent}:{PROGRAMS}"
    python.run(script)
    (process,) = python.processes()
    assert [row.site for row in process.calls] == ["'=train.py:3 in evaluate"]


def test_level_full_has_native_frames_and_then_pythons(tmp_path):
    python = Python("own", tmp_path, level="full")
    python.run("shapes.py", "through_c", "140")
    (process,) = python.processes()
    process.check_calls(at_least=6)
    native = {fact.split()[0] for fact in process.facts("code_file")}
    assert all(fact.split()[1].split("+")[0] in native for fact in process.facts("stack"))


def test_a_job_may_give_our_descriptor_to_a_file_of_its_own(tmp_path):
    python = Python("own", tmp_path)
    python.run("shapes.py", "with_other_descriptors", "2")
    (process,) = python.processes()
    process.check_calls(at_least=3)


def test_it_can_be_turned_off(tmp_path):
    python = Python("own", tmp_path, python=0)
    python.run("shapes.py", "through_c")
    (process,) = python.processes()
    assert [(row.stack, row.site) for row in process.calls] == [(None, "")] * 5
    assert (process.facts("python_function"), python.notes()) == ([], [])


@pytest.mark.parametrize("build", builds("oldest", "free-threaded"))
def test_another_build_is_left_alone_with_one_note(tmp_path, build):
    python = Python(build, tmp_path)
    python.run("shapes.py", "through_c", "in_a_child")
    assert {row.stack for process in python.processes() for row in process.calls} == {None}
    (note,) = python.notes()
    assert {"oldest": "Python 3.8.", "free-threaded": "free-threaded"}[build] in note
