#pragma once

#include <cstddef>
#include <vector>

#include "importers/bytes/scratch_file.h"
#include "importers/csv/survey.h"
#include "importers/limits.h"

namespace nccltap::importers {

// For a file whose processes alternate, or whose rows were sorted another way: copies each
// process's calls to `scratch` in the order of their ids, and says where they are. It holds
// `batch_bytes` of rows at a time. A row that is there twice counts once.
[[nodiscard]] std::vector<std::vector<ByteRange>> regroup_csv(
    const CsvFile& file, CsvSurvey& survey, ScratchFile& scratch,
    std::size_t batch_bytes = 16 * limit::kMebibyte);

}  // namespace nccltap::importers
