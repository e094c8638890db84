// The main() of every unit test.
#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

// NOLINTNEXTLINE(bugprone-exception-escape): ending the test program is the right answer to one.
int main(int argc, char** argv) {
  return Catch::Session().run(argc, argv);
}
