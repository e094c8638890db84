#pragma once

#include <string_view>

// The files in report/page/, as the build embeds them.
namespace nccltap::report {

[[nodiscard]] std::string_view page_html();
[[nodiscard]] std::string_view page_css();
[[nodiscard]] std::string_view page_js();

}  // namespace nccltap::report
