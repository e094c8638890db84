#include "exporters/merged/exit_files.h"

#include <atomic>
#include <set>
#include <vector>

#include "console/console.h"
#include "exporters/process_files.h"
#include "system/parallel.h"

namespace nccltap {

void write_exit_files(std::span<const Source* const> sources, const std::filesystem::path& folder) {
  std::vector<std::string> stems;
  std::set<std::string> taken;
  for (const Source* source : sources) {
    const std::filesystem::path host_folder = folder / folder_of(source->rows->process());
    std::filesystem::create_directories(host_folder);
    // Other tools' files may give neither a pid nor a start to tell two processes apart.
    const std::string wanted = host_folder / source->stem();
    std::string stem = wanted;
    for (int copy = 2; !taken.insert(stem).second; ++copy) {
      stem = wanted + '-' + std::to_string(copy);
    }
    stems.push_back(stem);
  }
  ProgressBar progress("Writing");
  std::atomic<std::size_t> done = 0;
  for_each_index(sources.size(), [&](std::size_t index) {
    write_process_csv(*sources[index]->rows, stems[index] + std::string(kCsvSuffix));
    write_process_trace(*sources[index]->rows, stems[index] + std::string(kTraceSuffix));
    progress.show(static_cast<double>(++done) / static_cast<double>(sources.size()));
  });
}

}  // namespace nccltap
