#include "core/c10d/peers.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <future>
#include <iterator>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace cardless::collectives {
namespace {

// Gloo's tags below this one are those of the channels' data.
constexpr int kNoticeTag = kChannels;
constexpr std::chrono::hours kForever(24 * 365 * 10);
// A rank may end right after its part of a call, which others still finish.
constexpr std::chrono::seconds kGrace(1);
constexpr std::chrono::seconds kTimeToAnswer(5);

std::vector<at::Tensor> NewMessage() {
  return {at::empty({sizeof(Notice)}, at::kByte)};
}

Channel Counterpart(Channel channel) {
  return channel == kCollectives ? channel
         : channel == kSends     ? kReceives
                                 : kSends;
}

}  // namespace

void Notice::SetText(std::string_view full) {
  if (full.copy(text, sizeof text - 1) < full.size())
    std::ranges::fill(std::span(text).last<4>().first<3>(), '.');
}

Peers::Peers(c10::intrusive_ptr<c10d::Backend> gloo, int rank,
             std::vector<int64_t> names)
    : gloo_(std::move(gloo)),
      rank_(rank),
      names_(std::move(names)),
      peers_(names_.size()) {
  for (int peer = 0; peer < std::ssize(peers_); ++peer) {
    if (peer != rank_) others_.push_back(peer);
  }
  for (const int peer : others_)
    peers_[peer].listener = std::thread(&Peers::Listen, this, peer);
}

void Peers::Listen(int peer) {
  try {
    std::vector<at::Tensor> message = NewMessage();
    while (true) {
      const GlooWork work = gloo_->recv(message, peer, kNoticeTag);
      {
        const Lock lock(mutex_);
        if (!is_listening_) return;
        peers_[peer].listening = work;
      }
      if (!work->wait(kForever)) return;
      Notice notice = *static_cast<const Notice*>(message[0].const_data_ptr());
      std::span(notice.text).back() = 0;
      if (notice.channel >= kChannels)
        return HearLast(peer, notice.parting, notice.text);
      const Lock lock(mutex_);
      peers_[peer].inbox[notice.channel].push_back(notice);
      changed_.notify_all();
    }
  } catch (const std::exception&) {
    HearLast(peer, Parting::kFailed,
             "has died: its connection closed without a word");
  }
}

// An answer to this rank's goodbye has no `fate`.
void Peers::HearLast(int peer, Parting parting, std::string fate) {
  Lock lock(mutex_);
  peers_[peer].fate = std::move(fate);
  peers_[peer].parting = parting;
  peers_[peer].is_silent = true;
  changed_.notify_all();
  if (peers_[rank_].fate.empty())
    unawaited_.push_back(Tell(peer, {.channel = kChannels}));
  if (!peers_[peer].failed()) return;
  changed_.wait_for(lock, kGrace, [&] { return !peers_[rank_].fate.empty(); });
  AbortTransfers();
}

void Peers::AbortTransfers() {
  aborted_ = true;
  for (const std::span<const GlooWork> works : transfers_) {
    for (const GlooWork& work : works) work->abort();
  }
  changed_.notify_all();
}

GlooWork Peers::Tell(int peer, const Notice& notice) {
  std::vector<at::Tensor> message = NewMessage();
  std::memcpy(message[0].mutable_data_ptr(), &notice, sizeof notice);
  try {
    return gloo_->send(message, peer, kNoticeTag);
  } catch (const std::exception&) {
    return {};  // The peer's listener thread will find out why the send failed.
  }
}

absl::StatusOr<std::vector<Notice>> Peers::Agree(
    const Notice& mine, std::span<const int> others,
    std::chrono::milliseconds timeout) {
  const Channel channel = Counterpart(mine.channel);
  const auto is_awaited = [&](int peer) {
    return peers_[peer].inbox[channel].empty();
  };
  const auto is_lost = [&](int peer) {
    return peers_[peer].failed() ||
           (is_awaited(peer) && !peers_[peer].fate.empty());
  };
  const auto is_broken = [&] {
    return !peers_[rank_].fate.empty() || std::ranges::any_of(others, is_lost);
  };
  const auto those = [&](auto predicate) {
    std::vector<int> ranks;
    std::ranges::copy_if(others, std::back_inserter(ranks), predicate);
    return ranks;
  };

  Lock lock(mutex_);
  std::vector<GlooWork> told;
  if (!is_broken()) {
    lock.unlock();
    for (const int peer : others) {
      if (GlooWork work = Tell(peer, mine)) told.push_back(std::move(work));
    }
    lock.lock();
  }
  const bool is_in_time = changed_.wait_for(lock, timeout, [&] {
    return is_broken() || std::ranges::none_of(others, is_awaited);
  });
  if (is_broken() || !is_in_time)
    unawaited_.insert(unawaited_.end(), told.begin(), told.end());
  if (is_broken()) {
    std::vector<int> lost = those(is_lost);
    if (!peers_[rank_].fate.empty()) lost.push_back(rank_);
    if (first_loss_.empty()) first_loss_ = Fates(lost);
    return absl::UnavailableError(
        absl::StrCat(mine.text, " cannot finish: ", Fates(lost)));
  }
  if (!is_in_time) {
    const std::string reason = absl::StrCat(
        "timed out after ", std::chrono::duration<double>(timeout).count(),
        " s, since ", Name(those(is_awaited)), " never joined ", mine.text);
    lock.unlock();
    Part(Parting::kGaveUp, reason);
    return absl::DeadlineExceededError(
        absl::StrCat(Name({&rank_, 1}), " ", reason));
  }

  std::vector<int> ranks = {rank_};
  std::vector<Notice> notices = {mine};
  uint64_t balance = mine.balance;
  for (const int peer : others) {
    ranks.push_back(peer);
    balance +=
        notices.emplace_back(peers_[peer].inbox[channel].front()).balance;
    peers_[peer].inbox[channel].pop_front();
  }
  lock.unlock();
  absl::Status sent = AwaitTransfers(told, timeout);
  const auto all_have = [&](auto field) {
    return std::ranges::count(notices, mine.*field, field) ==
           std::ssize(notices);
  };
  if (!all_have(&Notice::resumption)) {
    const std::string reason =
        "found the ranks out of step after a disagreement, so the group is "
        "broken. Make a new group to continue";
    Part(Parting::kGaveUp, reason);
    return absl::FailedPreconditionError(
        absl::StrCat(Name({&rank_, 1}), " ", reason,
                     ". These calls may belong to different steps, and none "
                     "of them ran:",
                     Calls(ranks, notices)));
  }
  if (balance != 0 || !all_have(&Notice::key)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the ranks disagree, so none ran its call. The card would "
                     "hang, or give garbage.",
                     Calls(ranks, notices)));
  }
  if (!sent.ok()) return sent;
  return notices;
}

absl::Status Peers::AwaitTransfers(std::span<const GlooWork> works,
                                   std::chrono::milliseconds timeout) {
  Lock lock(mutex_);
  const auto entry = transfers_.insert(transfers_.end(), works);
  lock.unlock();
  std::string error;
  for (const GlooWork& work : works) {
    try {
      if (!work->wait(timeout)) error = "the transfer was aborted";
    } catch (const std::exception& thrown) {
      error = thrown.what();
    }
    if (!error.empty()) break;
  }
  lock.lock();
  transfers_.erase(entry);
  lock.unlock();
  return error.empty() ? absl::OkStatus() : Blame(error);
}

absl::Status Peers::AwaitCollective(const GlooWork& work) {
  // The collective may be waiting for a live rank that itself waits for a dead
  // one.
  constexpr std::chrono::milliseconds kPoll(100);
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> end = done->get_future();
  const auto future = work->getFuture();
  future->addCallback([done](c10::ivalue::Future&) { done->set_value(); });
  while (end.wait_for(kPoll) != std::future_status::ready) {
    if (Lock lock(mutex_); aborted_) {
      // The Gloo group is leaked, since its destructor would wait for the
      // collective.
      c10::raw::intrusive_ptr::incref(gloo_.get());
      lock.unlock();
      return Blame("the collective was aborted");
    }
  }
  return future->hasError() ? Blame(future->tryRetrieveErrorMessage())
                            : absl::OkStatus();
}

absl::Status Peers::Blame(std::string_view gloo_error) {
  {
    Lock lock(mutex_);
    changed_.wait_for(lock, kGrace, [&] {
      return std::ranges::any_of(peers_, &Peer::failed);
    });
  }
  const std::string losses = Losses();
  const std::string cause = losses.empty() ? std::string(gloo_error) : losses;
  Part(Parting::kGaveUp, absl::StrCat("gave up a transfer, since ", cause));
  return absl::UnavailableError(
      absl::StrCat("the data could not be moved: ", cause));
}

void Peers::Leave(std::string_view reason) {
  has_left_ = true;
  if (!reason.empty()) return Part(Parting::kFailed, reason);
  Lock lock(mutex_);
  // This goodbye may overtake the news of the rank that was lost first.
  const std::string fate =
      first_loss_.empty()
          ? "has left the group: it ended, or called destroy_process_group"
          : absl::StrCat("has left the group, since ", first_loss_);
  lock.unlock();
  Part(Parting::kInOrder, fate);
}

void Peers::Part(Parting parting, std::string_view fate) {
  Notice goodbye = {.channel = kChannels, .parting = parting};
  goodbye.SetText(fate);
  Lock lock(mutex_);
  if (!peers_[rank_].fate.empty()) return;
  peers_[rank_].fate = goodbye.text;
  AbortTransfers();
  std::vector<int> present = others_;
  std::erase_if(present, [&](int peer) { return !peers_[peer].fate.empty(); });
  lock.unlock();

  std::vector<GlooWork> told;
  told.reserve(present.size());
  for (const int peer : present) told.push_back(Tell(peer, goodbye));
  // Gloo closes a connection by resetting it, which can lose what is unread.
  lock.lock();
  changed_.wait_for(lock, kTimeToAnswer, [&] {
    return std::ranges::all_of(
        present, [&](int peer) { return peers_[peer].is_silent; });
  });
  is_listening_ = false;
  lock.unlock();
  for (const GlooWork& work : told) {
    try {
      if (work) work->wait(kGrace);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has
                                       // gone too.
    }
  }
  for (const int peer : others_) {
    lock.lock();
    if (peers_[peer].listening) peers_[peer].listening->abort();
    lock.unlock();
    peers_[peer].listener.join();
  }
}

std::string Peers::Fate(int64_t name) {
  const Lock lock(mutex_);
  for (const int peer : others_) {
    if (names_[peer] == name && !peers_[peer].fate.empty() &&
        peers_[peer].parting != Parting::kGaveUp)
      return Fates({&peer, 1});
  }
  return "";
}

std::string Peers::Losses() {
  const Lock lock(mutex_);
  std::vector<int> lost = others_;
  std::erase_if(lost, [&](int peer) { return peers_[peer].fate.empty(); });
  return Fates(lost);
}

std::string Peers::Name(std::span<const int> ranks) const {
  const auto name = [&](std::string* text, int rank) {
    absl::StrAppend(text, names_[rank]);
  };
  return absl::StrCat(ranks.size() == 1 ? "rank " : "ranks ",
                      absl::StrJoin(ranks, ", ", name));
}

std::string Peers::Fates(std::span<const int> ranks) const {
  return absl::StrJoin(ranks, "; ", [&](std::string* text, const int& rank) {
    absl::StrAppend(text, Name({&rank, 1}), " ", peers_[rank].fate);
  });
}

std::string Peers::Calls(std::span<const int> ranks,
                         std::span<const Notice> notices) const {
  std::map<std::string, std::vector<int>> callers;
  for (size_t i = 0; i < ranks.size(); ++i)
    callers[notices[i].text].push_back(ranks[i]);
  std::map<int, std::string> lines;
  for (auto& [call, some] : callers) {
    std::ranges::sort(some);
    lines[some.front()] = absl::StrCat("\n  ", Name(some), " called ", call);
  }
  std::string text;
  for (const auto& [first, line] : lines) text += line;
  return text;
}

}  // namespace cardless::collectives
