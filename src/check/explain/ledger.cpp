#include "check/explain/ledger.hpp"

#include <algorithm>

namespace fmha::explaining {

Ledger::Ledger(const Attention& its_attention, const Recording& its_recording)
    : attention(its_attention),
      recording(its_recording),
      queries(attention.q),
      keys(attention.k),
      values(attention.v),
      partials(attention.q.rows),
      pages_(attention.q.rows) {}

Pair& Ledger::pair(int query, int key) {
  auto& pages = pages_[query];
  if (pages.empty()) pages.resize(attention.k.rows / kPageKeys + 1);
  std::unique_ptr<Page>& page = pages[key / kPageKeys];
  if (!page) page = std::make_unique<Page>();
  return (*page)[key % kPageKeys];
}

const Pair* Ledger::find_pair(int query, int key) const {
  const auto& pages = pages_[query];
  return pages.empty() || !pages[key / kPageKeys] ? nullptr : &(*pages[key / kPageKeys])[key % kPageKeys];
}

double Ledger::product(int query, int key) {
  double& known = pair(query, key).product;
  if (std::isnan(known)) known = attention.product(query, key);
  return known;
}

void Ledger::suspect(Suspicion suspicion, const std::function<void(Suspicion&)>& describe) {
  constexpr size_t kMaxOfKind = 16;
  constexpr int kMaxOfInstruction = 4;
  std::vector<uint32_t>& pcs = suspected_pcs_[{suspicion.stage, suspicion.effect, suspicion.is_weak}];
  if (pcs.size() >= kMaxOfKind || std::ranges::count(pcs, suspicion.mma->where.pc) >= kMaxOfInstruction) return;
  pcs.push_back(suspicion.mma->where.pc);
  describe(suspicion);
  suspicions.push_back(std::move(suspicion));
}

}  // namespace fmha::explaining
