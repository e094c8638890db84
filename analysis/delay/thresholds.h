#pragma once

#include <cstddef>

// The numbers that more than one part of the model uses.
namespace nccltap::analysis::delay {

// A smaller part of the step is not worth telling: healthy GPUs of one model differ by 1 or 2%.
inline constexpr double kLeastShare = 0.025;
// A delay of this part of a step stands out in a plot of step times, and so is a pause.
inline constexpr double kPauseShare = 0.25;
// Of jobs whose slowness falls on ranks at random, at most this part have a rank named.
inline constexpr double kFalseAlarms = 0.001;
// What explains at least this part of a delay is its cause.
inline constexpr double kMostOfIt = 0.5;
// A rank without peers is held against its quickest steps, since it may be slow in most.
inline constexpr double kHealthyQuantile = 0.1;
// How far back a launch that is waited for may be. A prefetch is issued a layer or two ahead, and a
// layer has a few launches.
inline constexpr int kFurthestJoin = 8;
// More findings of one kind would not be read. A note lists the ranks of the rest.
inline constexpr std::size_t kMostFindings = 8;

}  // namespace nccltap::analysis::delay
