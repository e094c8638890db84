#include "importers/bytes/sqlite_file.h"

#include <sqlite3.h>

#include <utility>

#include "importers/bytes/byte_stream.h"

namespace nccltap::importers {

std::optional<std::int64_t> SqliteRow::integer(int column) const {
  if (sqlite3_column_type(statement_, column) != SQLITE_INTEGER) {
    return std::nullopt;
  }
  return sqlite3_column_int64(statement_, column);
}

std::string_view SqliteRow::text(int column) const {
  if (sqlite3_column_type(statement_, column) != SQLITE_TEXT) {
    return {};
  }
  const auto* const letters = sqlite3_column_text(statement_, column);
  return letters != nullptr ? reinterpret_cast<const char*>(letters) : "";
}

void SqliteFile::Close::operator()(sqlite3* database) const {
  sqlite3_close(database);
}

void SqliteFile::Close::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

SqliteFile::SqliteFile(std::filesystem::path file) : file_(std::move(file)) {
  sqlite3* opened = nullptr;
  // A relative name could be taken for a URI.
  const int result = sqlite3_open_v2(std::filesystem::absolute(file_).c_str(), &opened,
                                     SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, nullptr);
  // There is a handle to close even when opening fails.
  database_.reset(opened);
  if (result != SQLITE_OK) {
    fail();
  }
  sqlite3_db_config(opened, SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
  for (const int feature :
       {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER,
        // Or the name of a missing column would read as a text.
        SQLITE_DBCONFIG_DQS_DML}) {
    sqlite3_db_config(opened, feature, 0, nullptr);
  }
  sqlite3_drop_modules(opened, nullptr);
  for_each_row("PRAGMA cell_size_check = ON", [](const SqliteRow&) {});
}

bool SqliteFile::has_column(std::string_view table, std::string_view column) const {
  bool found = false;
  for_each_row("PRAGMA table_info(" + std::string(table) + ")",
               [&](const SqliteRow& row) { found = found || row.text(1) == column; });
  return found;
}

std::string SqliteFile::column_or_null(std::string_view table, std::string_view column) const {
  return std::string(has_column(table, column) ? column : "NULL");
}

void SqliteFile::for_each_row(const std::string& query,
                              const std::function<void(const SqliteRow&)>& visit) const {
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_prepare_v2(database_.get(), query.c_str(), -1, &prepared, nullptr) != SQLITE_OK) {
    fail();
  }
  const std::unique_ptr<sqlite3_stmt, Close> statement(prepared);
  int result = sqlite3_step(prepared);
  for (; result == SQLITE_ROW; result = sqlite3_step(prepared)) {
    visit(SqliteRow(prepared));
  }
  if (result != SQLITE_DONE) {
    fail();
  }
}

void SqliteFile::fail() const {
  const int code = sqlite3_errcode(database_.get());
  const bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  refuse(file_, std::string(is_damaged ? "is damaged or cut short: " : "cannot be read: ") +
                    sqlite3_errmsg(database_.get()));
}

}  // namespace nccltap::importers
