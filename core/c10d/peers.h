// The other ranks of a group. Before any data moves, ranks tell each other what
// they called. That is what turns a hang or garbage into an explanation.

#ifndef CARDLESS_CORE_C10D_PEERS_H_
#define CARDLESS_CORE_C10D_PEERS_H_

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <list>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/c10d/recovery.h"

namespace cardless::collectives {

using GlooWork = c10::intrusive_ptr<c10d::Work>;

// Calls are matched in their order within a channel.
enum Channel : uint8_t { kCollectives, kSends, kReceives, kChannels };

enum class Parting : uint8_t {
  kInOrder,
  kFailed,
  kGaveUp,  // On this group only: it may yet join another.
};

// What one rank tells the others of a call.
struct Notice {
  // The value kChannels marks a goodbye, or the answer to one.
  Channel channel = kCollectives;
  Parting parting = Parting::kInOrder;
  Resumption resumption;
  int tag = 0;       // Of a send or a receive.
  uint64_t key = 0;  // Equal on all ranks, if they agree.
  // The ranks' balances add up to 0 if each piece that is sent is also
  // expected.
  uint64_t balance = 0;
  char text[232] = {};

  void SetText(std::string_view full);
};

// This rank's view of the others. A thread listens to each rank, and so notices
// when it dies. Thread-safe.
class Peers {
 public:
  // `gloo` is null for a group of one. `names` are the ranks' numbers in the
  // world.
  Peers(c10::intrusive_ptr<c10d::Backend> gloo, int rank,
        std::vector<int64_t> names);
  ~Peers() { Leave(); }

  c10d::Backend& gloo() const { return *gloo_; }
  int rank() const { return rank_; }

  // Tells `others` of a call, and returns all ranks' notices if they agree. A
  // disagreement is an InvalidArgumentError, and leaves the group usable. Any
  // other error breaks it, as when ranks are out of step after a disagreement.
  absl::StatusOr<std::vector<Notice>> Agree(const Notice& mine,
                                            std::span<const int> others,
                                            std::chrono::milliseconds timeout);

  // Wait for Gloo's sends and receives, or for one of its collectives.
  absl::Status AwaitTransfers(std::span<const GlooWork> works,
                              std::chrono::milliseconds timeout);
  absl::Status AwaitCollective(const GlooWork& work);

  // Turns an error of Gloo's into one that names the lost rank, if there is
  // one.
  absl::Status Blame(std::string_view gloo_error);

  // Says goodbye. With a `reason`, the calls under way fail on all ranks.
  void Leave(std::string_view reason = "");

  // Whether Leave() was called. A group that has only broken still knows what
  // became of its ranks.
  bool HasLeft() const { return has_left_; }
  // Says what has become of a rank of the world. It is empty unless that rank
  // has gone from this group.
  std::string Fate(int64_t name);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Peer {
    bool failed() const { return parting != Parting::kInOrder; }

    std::array<std::deque<Notice>, kChannels> inbox;
    std::string fate;  // It is empty while the rank is there.
    Parting parting = Parting::kInOrder;
    bool is_silent = false;  // The rank will send nothing more.
    GlooWork listening;
    std::thread listener;
  };

  void Listen(int peer);
  void Part(Parting parting, std::string_view fate);
  void HearLast(int peer, Parting parting, std::string fate);
  void AbortTransfers();
  std::string Losses();
  GlooWork Tell(int peer, const Notice& notice);
  std::string Name(std::span<const int> ranks) const;
  std::string Fates(std::span<const int> ranks) const;
  // Describes each different call on a line, with the ranks that made it.
  std::string Calls(std::span<const int> ranks,
                    std::span<const Notice> notices) const;

  c10::intrusive_ptr<c10d::Backend> gloo_;
  const int rank_;
  const std::vector<int64_t> names_;
  std::vector<int> others_;

  // It guards the members below but for `has_left_`, and `changed_` waits on
  // it.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Peer> peers_;  // This rank's own entry says whether it has left.
  std::list<std::span<const GlooWork>> transfers_;
  // A send that is dropped before it is done blocks all that follow it.
  std::vector<GlooWork> unawaited_;
  std::string first_loss_;  // What first kept a call from finishing.
  bool is_listening_ = true;
  bool aborted_ = false;
  std::atomic<bool> has_left_ = false;
};

}  // namespace cardless::collectives

#endif  // CARDLESS_CORE_C10D_PEERS_H_
