#pragma once

#include <string>
#include <vector>

#include "arguments.h"
#include "diagnose/subject.h"
#include "progress.h"
#include "tenspeed/session.h"

namespace tenspeed::cli {

/// What --input and --inputs give. The names point into the session.
std::vector<Feed> read_feeds(const Session& session, const Arguments& arguments);

/// Adds a made-up value for each required input that has none. `shapes` holds NAME=1x128.
void make_up_feeds(const Session& session, const std::vector<std::string>& shapes, std::vector<Feed>& feeds);

/// The model with the session's flags, and with the inputs that --input, --inputs and --shape give or that are made up.
/// Its progress goes to `display`.
diagnose::Subject read_subject(const Arguments& arguments, ProgressDisplay& display);

}  // namespace tenspeed::cli
