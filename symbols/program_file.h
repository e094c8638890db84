#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "symbols/symbol.h"

struct Dwfl;
struct Dwfl_Module;  // NOLINT(readability-identifier-naming): libdw's name.

namespace nccltap {

// A program or a library, with its debug information wherever the system keeps that. Any other file
// is as one that holds nothing, and a pipe or a device is not even opened.
class ProgramFile {
 public:
  explicit ProgramFile(const std::filesystem::path& path);

  [[nodiscard]] bool is_readable() const { return module_ != nullptr; }
  [[nodiscard]] bool is_static_program() const;
  [[nodiscard]] bool holds_its_own_nccl() const;
  // In hex. Empty if it has none.
  [[nodiscard]] std::string build_id() const;

  // For each of the ascending addresses, the function whose code holds it; empty where no symbol's
  // extent does.
  [[nodiscard]] std::vector<std::string> functions_at(
      std::span<const std::uint64_t> addresses) const;
  // For each of them: the inlined calls, innermost first, and last the place in the function
  // itself. Empty where there is no debug information, or the time ran out.
  [[nodiscard]] std::vector<std::vector<SourceLine>> lines_at(
      std::span<const std::uint64_t> addresses,
      std::chrono::steady_clock::time_point deadline) const;

 private:
  // Empty if there is none.
  [[nodiscard]] std::string_view section(std::string_view name) const;

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  Dwfl_Module* module_ = nullptr;
};

// The part of the PyTorch in that folder that calls NCCL or RCCL. Nothing in a build for the CPU.
[[nodiscard]] std::optional<std::filesystem::path> gpu_library_of_pytorch(
    const std::filesystem::path& folder);

}  // namespace nccltap
