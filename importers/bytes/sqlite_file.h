#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace nccltap::importers {

class SqliteRow {
 public:
  explicit SqliteRow(sqlite3_stmt* statement) : statement_(statement) {}

  // Nothing, or empty, for a cell of another type.
  [[nodiscard]] std::optional<std::int64_t> integer(int column) const;
  [[nodiscard]] std::string_view text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// Someone else's database: never written, and its views, triggers and virtual tables never run.
// Failures are InputErrors that name the file.
class SqliteFile {
 public:
  explicit SqliteFile(std::filesystem::path file);

  // False also where there is no such table.
  [[nodiscard]] bool has_column(std::string_view table, std::string_view column) const;
  // For a query: the column's name, or NULL where this version of the table lacks it.
  [[nodiscard]] std::string column_or_null(std::string_view table, std::string_view column) const;

  void for_each_row(const std::string& query,
                    const std::function<void(const SqliteRow&)>& visit) const;

 private:
  struct Close {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  [[noreturn]] void fail() const;

  std::filesystem::path file_;
  std::unique_ptr<sqlite3, Close> database_;
};

}  // namespace nccltap::importers
