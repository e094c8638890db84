#include "analysis/transcripts.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

#include "analysis/parallel.h"

namespace nccltap::analysis {
namespace {

// Enough where one call in four is no Repeat.
constexpr std::size_t kWordsOfCall = 6;
// For the set-up, and the first row of each shape.
constexpr std::size_t kWordsOfSource = 1024;
constexpr std::size_t kWordsOfMebibyte = (1 << 20) / sizeof(TranscriptWord);
constexpr std::size_t kMostWords = 256 * kWordsOfMebibyte;
constexpr std::size_t kUsualBlock = 2 * kWordsOfMebibyte;
constexpr std::size_t kLeastSourcesOfFullBlock = 4;

// Login nodes limit a process's memory, and transcripts must not take what the analysis needs.
std::size_t words_allowed() {
  constexpr std::size_t kPartOfLimit = 16;
  const std::optional<std::size_t> limit = memory_limit();
  return limit ? std::min(*limit / kPartOfLimit / sizeof(TranscriptWord), kMostWords) : kMostWords;
}

}  // namespace

Transcripts::Transcripts(const Layout& layout, int workers) {
  std::vector<Transcript> transcripts(layout.sources.size());
  std::size_t words = 0;
  for (std::size_t source = 0; source < transcripts.size(); ++source) {
    if (const RepeatSource* const repeats = layout.sources[source]->repeats()) {
      const std::size_t calls = std::min<std::size_t>(repeats->call_count(), kMostWords);
      transcripts[source].most_words = kWordsOfSource + (kWordsOfCall * calls);
      words += transcripts[source].most_words;
    }
  }
  if (words <= words_allowed()) {
    transcripts_ = std::move(transcripts);
    shelves_.resize(workers);
    // What the last block of each leaves unused must not add up on a machine with many cores.
    words_of_block_ = std::min(words / workers / 4, kUsualBlock);
  }
}

std::optional<TranscriptWriter> Transcripts::writer_for(int source, int worker) {
  if (transcripts_.empty() || transcripts_[source].most_words == 0) {
    return std::nullopt;
  }
  Transcript& transcript = transcripts_[source];
  Shelf& shelf = shelves_[worker];
  // Half of a block may stay unused if it is for one source, or a few.
  const bool will_be_filled = transcript.most_words * kLeastSourcesOfFullBlock <= words_of_block_;
  if (shelf.free.size() < transcript.most_words &&
      !shelf.add_block(std::max(transcript.most_words, words_of_block_), will_be_filled)) {
    return std::nullopt;
  }
  return TranscriptWriter(shelf.free.first(transcript.most_words), transcript.texts);
}

void Transcripts::keep(int source, int worker, TranscriptWriter& writer) {
  transcripts_[source].words = writer.finish();
  shelves_[worker].free = shelves_[worker].free.subspan(transcripts_[source].words.size());
}

std::unique_ptr<RowSource> Transcripts::reader_for(int source, RowSource& original) const {
  if (transcripts_.empty() || transcripts_[source].words.empty()) {
    return nullptr;
  }
  return std::make_unique<TranscriptReader>(original, transcripts_[source].words);
}

bool Transcripts::Shelf::add_block(std::size_t words, bool will_be_filled) {
  const std::size_t bytes = words * sizeof(TranscriptWord);
  // Faulting pages in one by one costs half as much again. Huge pages cost even more in a virtual
  // machine that gives its free memory back to the host.
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (will_be_filled ? MAP_POPULATE : 0);
  void* const block = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (block == MAP_FAILED) {
    return false;
  }
  blocks.push_back({static_cast<TranscriptWord*>(block), Unmap{bytes}});
  free = {blocks.back().get(), words};
  return true;
}

void Transcripts::Unmap::operator()(TranscriptWord* words) const {
  ::munmap(words, bytes);
}

}  // namespace nccltap::analysis
