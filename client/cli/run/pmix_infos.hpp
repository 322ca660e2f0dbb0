// A list of PMIx's keys and values that owns what they point to. libpmix's own helpers for that are
// macros, which call other functions in each release.
#pragma once

#include <pmix_common.h>

#include <list>
#include <string>
#include <string_view>
#include <vector>

namespace rdzv::cli {

class PmixInfos {
 public:
  pmix_info_t* data() { return infos_.data(); }
  size_t size() const { return infos_.size(); }

  PmixInfos& add(const char* key, bool flag) { return put(key, {PMIX_BOOL, {.flag = flag}}); }
  PmixInfos& add(const char* key, uint16_t number) {
    return put(key, {PMIX_UINT16, {.uint16 = number}});
  }
  PmixInfos& add(const char* key, uint32_t number) {
    return put(key, {PMIX_UINT32, {.uint32 = number}});
  }
  PmixInfos& add_rank(const char* key, pmix_rank_t rank) {
    return put(key, {PMIX_PROC_RANK, {.rank = rank}});
  }
  PmixInfos& add(const char* key, std::string text) {
    return put(key, {PMIX_STRING, {.string = texts_.emplace_back(std::move(text)).data()}});
  }
  PmixInfos& add(const char* key, PmixInfos inner) {
    PmixInfos& kept = lists_.emplace_back(std::move(inner));
    kept.as_array_ = {PMIX_INFO, kept.size(), kept.data()};
    return put(key, {PMIX_DATA_ARRAY, {.darray = &kept.as_array_}});
  }

 private:
  PmixInfos& put(std::string_view key, const pmix_value_t& value) {
    pmix_info_t& info = infos_.emplace_back(pmix_info_t{.value = value});
    key.copy(info.key, PMIX_MAX_KEYLEN);
    return *this;
  }

  std::vector<pmix_info_t> infos_;
  // Lists, whose elements stay where they are.
  std::list<std::string> texts_;
  std::list<PmixInfos> lists_;
  pmix_data_array_t as_array_{};
};

}  // namespace rdzv::cli
