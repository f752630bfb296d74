#pragma once

#include <string>
#include <vector>

#include "arguments.h"
#include "tenspeed/session.h"

namespace tenspeed::cli {

struct Assignment {
  const Port* input;
  std::string value;
};

/// Splits NAME=VALUE after the longest name of an input that fits, since both sides may hold '='.
Assignment split_assignment(const Session& session, const std::string& word);

/// What --input and --inputs give. The names point into the session.
std::vector<Feed> read_feeds(const Session& session, const Arguments& arguments);

/// Adds a made-up value for each required input that has none. `shapes` holds NAME=1x128.
void make_up_feeds(const Session& session, const std::vector<std::string>& shapes, std::vector<Feed>& feeds);

}  // namespace tenspeed::cli
