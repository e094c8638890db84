#include "cli/doctor/nccl_search.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "cli/doctor/probe/protocol.h"
#include "collectors/program/launcher.h"
#include "symbols/program_file.h"

namespace nccltap::doctor {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSoname = "libnccl.so.2";
constexpr const char* kRcclSoname = "librccl.so.1";
constexpr int kOldestSupported = 21800;

constexpr std::array<std::pair<const char*, const char*>, 2> kPathVariables{
    {{"vllm", "VLLM_NCCL_SO_PATH"}, {"sglang", "SGLANG_NCCL_SO_PATH"}}};

// Importing torch takes many seconds, and finding it none. The current folder is left out.
constexpr const char* kFindTorch = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util
spec = importlib.util.find_spec("torch")
print(sys.argv[1] + "python", sys.executable)
if spec and spec.origin:
    print(sys.argv[1] + "torch", spec.origin)
)";

// Where the loader finds the file's NCCL, through its RPATH and all else. None of the file is run.
std::string resolve_dependency(Prober& prober, const fs::path& file) {
  constexpr std::string_view kArrow = " => ";
  Dl_info loader{};
  if (dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader) == 0) {
    return "";
  }
  const Answers listing = prober.run({loader.dli_fname, file}, {{"LD_TRACE_LOADED_OBJECTS", "1"}});
  for (const std::string& line : listing.chatter) {
    // ROCm's wheels call theirs librccl.so.
    const bool is_wanted = line.starts_with("\tlibnccl.so.2 ") || line.starts_with("\tlibrccl");
    const std::size_t start = line.find(kArrow);
    const std::size_t address = line.rfind(" (0x");
    if (is_wanted && start < address && address != std::string::npos) {
      return line.substr(start + kArrow.size(), address - start - kArrow.size());
    }
  }
  return "";
}

class Search {
 public:
  Search(Prober& prober, Checks& checks)
      : prober_(prober), checks_(checks), by_soname_(prober.ask({"version", kSoname})) {}

  std::optional<Nccl> run(const std::string& named, bool has_nvidia_gpu) {
    if (!named.empty()) {
      try_named(named);
      // What the user's job does not load cannot fail it.
      on_trouble_ = Outcome::warn;
    }
    const bool named_is_unusable = !named.empty() && usable_.empty();
    for (const auto& [source, name] : kPathVariables) {
      if (const std::string path(variable(name)); !path.empty()) {
        report(source, prober_.ask({"version", path}), fmt::format("named by {}", name));
      }
    }
    try_pytorch();
    try_loader();
    try_rccl();

    if (usable_.empty() || named_is_unusable) {
      checks_.push_back(
          {"nccl", Outcome::not_checked,
           "there is none to measure with; --nccl names the one that your job loads"});
      return std::nullopt;
    }
    const auto rccl = std::ranges::find(usable_, true, &Nccl::is_rccl);
    const Nccl& chosen =
        named.empty() && !has_nvidia_gpu && rccl != usable_.end() ? *rccl : usable_.front();
    checks_.push_back({"nccl", Outcome::note,
                       fmt::format("{} that of nccl.{}",
                                   chosen.is_rccl ? "HIP was reached through" : "measurements use",
                                   chosen.source)});
    return chosen;
  }

 private:
  void add(const std::string& source, Outcome outcome, const std::string& detail) {
    checks_.push_back({"nccl." + source, outcome, detail});
  }

  void report(const std::string& source, const Answers& answers, const std::string& how) {
    if (answers.obstacle) {
      const bool failed = answers.obstacle->outcome == Outcome::fail;
      add(source, failed ? on_trouble_ : Outcome::not_checked,
          fmt::format("the NCCL {} does not load: {}", how, answers.obstacle->reason));
      return;
    }
    const Nccl nccl{.path = fs::absolute(answers.text("path")),
                    .version = static_cast<int>(answers.number("version")),
                    .source = source,
                    .is_rccl = answers.number("is_rccl") != 0};
    const bool is_old = nccl.version < kOldestSupported;
    add(source, is_old ? Outcome::warn : Outcome::pass,
        fmt::format("{}{} in {}, {}{}", nccl.is_rccl ? "RCCL " : "", nccl.version_text(),
                    fs::weakly_canonical(nccl.path).string(), how,
                    is_old ? "; nccltap is made for 2.18 and later" : ""));
    usable_.push_back(nccl);
  }

  void try_named(const std::string& named) {
    // With a slash in it, the loader does not search.
    const Answers answers = prober_.ask({"version", fs::absolute(named)});
    if (answers.obstacle && ProgramFile(named).holds_its_own_nccl()) {
      add("option", Outcome::fail, named + " has NCCL linked statically, which hides its calls");
    } else {
      report("option", answers, "named by --nccl");
    }
  }

  Answers ask_python() {
    Answers answers;
    for (const char* python : {"python", "python3"}) {
      answers = prober_.run({python, "-c", kFindTorch, std::string(probe::kAnswerPrefix)});
      if (!answers.obstacle) {
        break;
      }
    }
    return answers;
  }

  void try_pytorch() {
    const Answers answers = ask_python();
    if (answers.obstacle) {
      add("pytorch", Outcome::not_checked, "no Python answered: " + answers.obstacle->reason);
      return;
    }
    const fs::path folder = fs::path(answers.text("torch")).parent_path();
    const std::optional<fs::path> library = gpu_library_of_pytorch(folder);
    const std::string pytorch = "the PyTorch in " + folder.string();
    if (folder.empty()) {
      add("pytorch", Outcome::note, answers.text("python") + " has no PyTorch");
    } else if (!library) {
      add("pytorch", Outcome::warn, pytorch + " is built without CUDA or ROCm");
    } else if (ProgramFile(*library).holds_its_own_nccl()) {
      add("pytorch", on_trouble_,
          pytorch + " has NCCL linked statically, which hides its calls. The PyPI wheels do not");
    } else if (is_preloaded() && library->filename() == "libtorch_cuda.so") {
      // An object that is loaded under that name comes before any search.
      report("pytorch", by_soname_, "preloaded, and so used by " + pytorch);
    } else if (const std::string path = resolve_dependency(prober_, *library); !path.empty()) {
      report("pytorch", prober_.ask({"version", path}), "linked by " + pytorch);
    } else {
      add("pytorch", Outcome::warn,
          fmt::format("the loader finds no {} or RCCL for {}", kSoname, pytorch));
    }
  }

  void try_loader() {
    if (const std::string error = by_soname_.text("error"); !error.empty()) {
      add("loader", Outcome::note, "the loader's own search gives none: " + error);
    } else {
      report("loader", by_soname_, is_preloaded() ? "preloaded" : "found by the loader's search");
    }
  }

  // Most machines have none, which is not worth a line.
  void try_rccl() {
    if (const Answers answers = prober_.ask({"version", kRcclSoname}); !answers.obstacle) {
      report("rccl", answers, "found by the loader's search");
    }
  }

  [[nodiscard]] bool is_preloaded() const { return !by_soname_.text("preloaded").empty(); }

  Prober& prober_;
  Checks& checks_;
  Answers by_soname_;
  Outcome on_trouble_ = Outcome::fail;
  std::vector<Nccl> usable_;
};

}  // namespace

std::string Nccl::version_text() const {
  // Before 2.9 the minor version had one digit.
  const int major_unit = version < 10000 ? 1000 : 10000;
  return fmt::format("{}.{}.{}", version / major_unit, version % major_unit / 100, version % 100);
}

std::optional<Nccl> find_nccl(Prober& prober, const std::string& named, bool has_nvidia_gpu,
                              Checks& checks) {
  return Search(prober, checks).run(named, has_nvidia_gpu);
}

}  // namespace nccltap::doctor
