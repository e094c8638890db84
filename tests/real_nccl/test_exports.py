"""Each export of the real libnccl is wrapped, or passed over for a reason that is written here."""

from fnmatch import fnmatchcase

import pytest

from tests.support import elf, tools, tracing

pytestmark = pytest.mark.release

PASSED_OVER = {
    "It only answers a question, and we must not change the answer": [
        *("ncclGetVersion", "ncclGetErrorString", "ncclGetLastError", "ncclCommCount"),
        *("ncclCommCuDevice", "ncclCommUserRank", "ncclCommMemStats", "ncclCommQueryProperties"),
        "ncclWinGetUserPtr",
    ],
    "It manages memory, and waits for no other rank": [
        *("ncclMemAlloc", "ncclMemFree", "ncclCommRegister", "ncclCommDeregister"),
        "ncclCommWindowDeregister",
    ],
    "It names a reduction, which the collective that uses it records": [
        *("ncclRedOpCreatePreMulSum", "ncclRedOpDestroy"),
    ],
    "It prepares for the device API, whose operations make no call on the host": [
        *("ncclDevCommDestroy", "ncclLLA2ACalcSlots", "ncclTeam*"),
        *("nccl*CreateRequirement", "ncclGet*DevicePointer", "ncclGet*DeviceLeInfo"),
    ],
    "It reads or changes NCCL's settings": [
        *("ncclParamBind", "ncclParamDumpAll", "ncclParamGet*", "ncclSetEncryption"),
        *("ncclResetDebugInit", "ncclResetDebugInitInternal"),
    ],
    "It is the name by which a tool gets past the wrappers": ["pnccl*"],
    "The linker adds it": ["__bss_start", "_edata", "_end"],
}
PATTERNS = [pattern for patterns in PASSED_OVER.values() for pattern in patterns]


def real_exports(which):
    return elf.exports(tools.real_nccl(which).library)


def wrapped():
    ours = elf.exports(tracing.library())
    return {name for name in ours if fnmatchcase(name, "nccl[A-Z]*") and "Profiler" not in name}


def passed_over(names):
    return {name for name in names if any(fnmatchcase(name, pattern) for pattern in PATTERNS)}


@pytest.mark.parametrize("which", ["oldest", "newest"])
def test_every_export_is_accounted_for(which):
    exports = real_exports(which)
    assert "ncclAllReduce" in exports
    assert exports - wrapped() - passed_over(exports) == set()


def test_we_wrap_nothing_else_but_rccls_own():
    of_rccl = {"ncclAllToAll", "ncclAllToAllv", "ncclAlltoAllv", "ncclAllReduceWithBias"}
    assert wrapped() - real_exports("newest") == of_rccl


def test_the_list_of_reasons_is_current():
    assert passed_over(wrapped()) == set()
    exports = real_exports("oldest") | real_exports("newest")
    assert [it for it in PATTERNS if not any(fnmatchcase(name, it) for name in exports)] == []
