#include "exporters/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <utility>

namespace nccltap {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kBufferSize = 256 * 1024;

bool can_be_replaced(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  return !fs::exists(status) || fs::is_regular_file(status);
}

std::string proc_path(const Descriptor& file) {
  return "/proc/self/fd/" + std::to_string(file.get());
}

}  // namespace

OutputFile::OutputFile(fs::path path)
    : path_(std::move(path)),
      buffer_(kBufferSize),
      next_(buffer_.data()),
      end_(buffer_.data() + buffer_.size()) {
  if (path_ == "-") {
    file_ = Descriptor(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  } else if (can_be_replaced(path_)) {
    open_draft();
  } else {
    file_ = open_file(path_, O_WRONLY | O_CREAT | O_TRUNC);
  }
  if (file_.get() < 0) {
    throw_errno(path_);
  }
}

OutputFile::~OutputFile() {
  if (draft_has_name_) {
    ::unlink(draft_.c_str());
  }
}

fs::path OutputFile::draft_of(const fs::path& path, std::int64_t pid) {
  return path.parent_path() /
         ('.' + path.filename().native() + '.' + std::to_string(pid) + ".part");
}

// A draft without a name leaves nothing behind even after SIGKILL. Network file systems lack them.
void OutputFile::open_draft() {
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  draft_ = draft_of(path_, ::getpid());
  file_ = open_file(folder, O_WRONLY | O_TMPFILE);
  if (file_.get() < 0 || ::access(proc_path(file_).c_str(), F_OK) != 0) {
    file_ = open_file(draft_, O_WRONLY | O_CREAT | O_TRUNC);
    draft_has_name_ = file_.get() >= 0;
  }
}

void OutputFile::write_through(std::string_view text) {
  flushed_ = size() + std::ssize(text);
  write_fully(file_.get(), {buffer_.data(), next_}, path_);
  next_ = buffer_.data();
  write_fully(file_.get(), text, path_);
}

void OutputFile::commit() {
  write_through({});
  if (!draft_.empty() && !draft_has_name_) {
    ::unlink(draft_.c_str());
    const std::string nameless = proc_path(file_);
    if (::linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      throw_errno(path_);
    }
    draft_has_name_ = true;
  }
  // A network file system may report a full disk only here.
  if (::close(file_.release()) != 0 && errno != EINTR) {
    throw_errno(path_);
  }
  if (draft_has_name_ && std::rename(draft_.c_str(), path_.c_str()) != 0) {
    throw_errno(path_);
  }
  draft_has_name_ = false;
}

}  // namespace nccltap
