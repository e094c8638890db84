#include "exporters/chrome_titles.h"

#include <algorithm>
#include <cstddef>

#include "model/comm_name.h"

namespace nccltap::chrome {

std::string rank_title(const Process& process, std::optional<int> rank) {
  std::string title = rank ? "Rank " + std::to_string(*rank) : "Unknown rank";
  if (!process.host.empty()) {
    title += " on " + process.host;
  }
  if (process.pid) {
    title += ", pid " + std::to_string(*process.pid);
  }
  return title;
}

std::string gpu_title(std::optional<int> device) {
  return device ? "GPU " + std::to_string(*device) : "GPU";
}

std::string stream_title(const Process& process, std::optional<int> device, int number) {
  std::string title = gpu_title(device);
  const auto gpu = std::ranges::find_if(process.facts, [device](const Fact& known) {
    return known.name == fact::kGpu && known.device == device;
  });
  if (gpu != process.facts.end()) {
    title += " (" + gpu->value + ")";
  }
  return title + (number == 0 ? " default stream" : " stream " + std::to_string(number));
}

std::string comm_title(const Process& process, const Communicator& comm) {
  constexpr std::size_t kShortId = 7;
  if (std::string own = own_name_in(comm.name); !own.empty()) {
    return own;
  }
  if (comm.size && comm.size == process.world_size) {
    return "world";
  }
  const std::string id = name_of_comm(comm.id).substr(0, kShortId);
  const int size = comm.size.value_or(0);
  return size > 1 ? id + " of " + std::to_string(size) + " ranks" : id;
}

void CommTitles::add(std::string_view title) {
  constexpr std::size_t kMost = 4;
  if (std::ranges::find(titles_, title) != titles_.end()) {
    return;
  }
  has_others_ = titles_.size() == kMost;
  if (!has_others_) {
    titles_.emplace_back(title);
  }
}

std::string CommTitles::prefix() const {
  std::string text;
  for (const std::string& title : titles_) {
    text.append(text.empty() ? "" : ", ").append(title);
  }
  return text.empty() ? text : text + (has_others_ ? " and others: " : ": ");
}

}  // namespace nccltap::chrome
