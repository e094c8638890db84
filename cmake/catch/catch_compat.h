// One spelling for Catch2 versions 2 and 3: the macros, Approx and ContainsSubstring.
#pragma once

#if __has_include(<catch2/catch_all.hpp>)

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

using Catch::Approx;
using Catch::Matchers::ContainsSubstring;

#else

#include <catch2/catch.hpp>
#include <string>

// NOLINTNEXTLINE(readability-identifier-naming): version 3's name for it.
inline auto ContainsSubstring(const std::string& text) {
  return Catch::Matchers::Contains(text);
}

#endif
