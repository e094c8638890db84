#include "inputs/no_calls.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "inputs/find_files.h"
#include "symbols/program_file.h"

namespace nccltap {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return fs::absolute(name);
  }
  const char* const search_path = std::getenv("PATH");
  std::istringstream folders(search_path != nullptr ? search_path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path candidate = fs::path(folder) / name;
    if (access(candidate.c_str(), X_OK) == 0) {
      return fs::absolute(candidate);
    }
  }
  return std::nullopt;
}

// The program itself, unless it is a script such as torchrun.
std::optional<fs::path> interpreter_of(const fs::path& program) {
  std::array<char, 256> head{};
  std::ifstream(program).get(head.data(), head.size());
  const std::string line = head.data();
  if (!line.starts_with("#!")) {
    return program;
  }
  std::istringstream words(line.substr(2));
  std::string name;
  words >> name;
  if (name.ends_with("/env")) {
    words >> name;
  }
  return find_program(name);
}

void inspect_pytorch(const fs::path& python, Words& reasons) {
  const std::string prefix = escape_pattern(python.parent_path().parent_path());
  const auto folders = paths_matching(prefix + "/lib/python3*/*-packages/torch/lib");
  if (folders.empty()) {
    return;
  }
  const std::optional<fs::path> library = gpu_library_of_pytorch(folders.front().parent_path());
  const std::string pytorch = "The PyTorch in " + folders.front().parent_path().string();
  if (!library) {
    reasons.push_back(pytorch + " is built without CUDA or ROCm, so it has no NCCL.");
  } else if (ProgramFile(*library).holds_its_own_nccl()) {
    reasons.push_back(pytorch + " has NCCL linked statically. The wheels from PyPI do not.");
  }
}

}  // namespace

std::string likely_reasons_for_no_calls() {
  return R"(Likely reasons:
  - NCCL is linked statically into the program or into PyTorch. Use a build that loads libnccl.so.
  - The traffic bypasses NCCL: Gloo or MPI, a custom all-reduce, or NCCL's device API. A job on
    one GPU may have none. For vLLM, set VLLM_ALLREDUCE_USE_SYMM_MEM=0 and
    VLLM_ALLREDUCE_USE_FLASHINFER=0, and pass --disable-custom-all-reduce and
    -cc.pass_config.fuse_allreduce_rms=False.
  - LD_PRELOAD did not reach the workers: they run on other hosts (ssh, mpirun, Ray) or in a
    container. Set it and NCCL_TAP_DIR there, or put `nccltap run` inside the launcher.
  - The program is setuid or has file capabilities, so the loader ignores LD_PRELOAD.
  - The code that calls NCCL was opened with RTLD_DEEPBIND.
  - NCCL_TAP_LEVEL is off, or the output folder could not be written.
  - The job ended before its first NCCL call.)";
}

Words visible_reasons_for_no_calls(const Words& command) {
  const std::optional<fs::path> named = find_program(command.front());
  const std::optional<fs::path> program = named ? interpreter_of(*named) : std::nullopt;
  if (!program) {
    return {};
  }
  Words reasons;
  std::error_code unreadable;
  const fs::file_status status = fs::status(*program, unreadable);
  const fs::perms set_id = fs::perms::set_uid | fs::perms::set_gid;
  if (!unreadable && (status.permissions() & set_id) != fs::perms::none) {
    reasons.push_back(program->string() + " is setuid or setgid, so LD_PRELOAD is ignored.");
  }
  const ProgramFile file(*program);
  if (file.is_static_program()) {
    reasons.push_back(program->string() + " is a static program, so LD_PRELOAD is ignored.");
  }
  if (file.holds_its_own_nccl()) {
    reasons.push_back(program->string() + " has NCCL linked statically. Link it with libnccl.so.");
  }
  if (program->filename().string().starts_with("python")) {
    inspect_pytorch(*program, reasons);
  }
  return reasons;
}

}  // namespace nccltap
