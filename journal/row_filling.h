#pragma once

#include <string>

#include "journal/open_call.h"
#include "journal/records.h"
#include "journal/survey.h"
#include "model/row.h"

// What records mean for a row. The row's `info` points into the string that is passed with it.
namespace nccltap::journal {

// For a settled call.
void fill_call(Row& row, std::string& info, const OpenCall& call, const Survey& survey);
void fill_setup(Row& row, std::string& info, const StoredSetup& setup, const Survey& survey);

// Whether its row has no duration for that reason.
[[nodiscard]] bool is_voided_by_abort(const OpenCall& call, const Survey& survey);

}  // namespace nccltap::journal
