#pragma once

namespace tenspeed {

/// While it lives, `Constant::tensor` on this thread may use that many threads to copy a large constant.
class CopyingThreads {
 public:
  explicit CopyingThreads(int threads);
  CopyingThreads(const CopyingThreads&) = delete;
  CopyingThreads& operator=(const CopyingThreads&) = delete;
  ~CopyingThreads();
};

}  // namespace tenspeed
