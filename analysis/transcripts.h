#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "analysis/layout.h"
#include "analysis/transcript.h"

namespace nccltap::analysis {

// The transcripts of a run's sources, where the run is short enough to have them in memory.
// Different threads may work on different sources.
class Transcripts {
 public:
  // None.
  Transcripts() = default;
  Transcripts(const Layout& layout, int workers);

  // Nothing if that source is to have none. A worker has one writer at a time.
  [[nodiscard]] std::optional<TranscriptWriter> writer_for(int source, int worker);
  void keep(int source, int worker, TranscriptWriter& writer);
  // Null if it has none.
  [[nodiscard]] std::unique_ptr<RowSource> reader_for(int source, RowSource& original) const;

 private:
  struct Transcript {
    std::size_t most_words = 0;
    std::span<const TranscriptWord> words;
    TranscriptTexts texts;
  };
  struct Unmap {
    std::size_t bytes;
    void operator()(TranscriptWord* words) const;
  };

  // One worker's memory.
  struct Shelf {
    std::vector<std::unique_ptr<TranscriptWord, Unmap>> blocks;
    // Of the last block.
    std::span<TranscriptWord> free;

    // False if there is no memory.
    [[nodiscard]] bool add_block(std::size_t words, bool will_be_filled);
  };

  std::vector<Transcript> transcripts_;
  std::vector<Shelf> shelves_;
  std::size_t words_of_block_ = 0;
};

}  // namespace nccltap::analysis
