#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/process.h"

// What a viewer calls a trace's processes and tracks.
namespace nccltap::chrome {

[[nodiscard]] std::string rank_title(const Process& process, std::optional<int> rank);
[[nodiscard]] std::string gpu_title(std::optional<int> device);
// With the GPU's model. Streams count from 1, and the default one is 0.
[[nodiscard]] std::string stream_title(const Process& process, std::optional<int> device,
                                       int number);
// As near to the report's name as one process can tell.
[[nodiscard]] std::string comm_title(const Process& process, const Communicator& comm);

// The first few communicators that a track shows.
class CommTitles {
 public:
  void add(std::string_view title);
  // Like `tp, world on `, or empty.
  [[nodiscard]] std::string prefix() const;

 private:
  std::vector<std::string> titles_;
  bool has_others_ = false;
};

}  // namespace nccltap::chrome
