#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "dice.h"
#include "message.h"

namespace tenspeed::fuzz {

/// Makes small changes to valid models, so that most results get past the reader and reach the operators.
///
/// A model holds its own feeds: they are the initializers that are also inputs.
class Mutator {
 public:
  /// Takes note of the model's operators and attributes, to put them into others.
  void learn(Field& model);
  void mutate(Field& model, Dice& dice) const;

 private:
  void change_node(Field& node, Field& model, Dice& dice) const;
  void add_attribute(Field& node, Dice& dice) const;
  void change_attribute(Field& attribute, Dice& dice) const;

  std::map<std::string, std::vector<std::string>> operators_by_domain_;
  std::map<std::string, std::vector<Field>> attributes_by_name_;
  std::set<std::string> known_;
};

/// Appends the nodes of `second` to `first`, with one of its initializers replaced by a value of `first`.
void graft(Field& first, Field second, Dice& dice);

}  // namespace tenspeed::fuzz
