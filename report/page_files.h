#pragma once

#include <string_view>

// The files in report/page/, as the build embeds them.
namespace nccltap::report {

[[nodiscard]] std::string_view page_html();
[[nodiscard]] std::string_view page_css();
// Chart.js, with its notice.
[[nodiscard]] std::string_view page_library();
[[nodiscard]] std::string_view page_js();

}  // namespace nccltap::report
