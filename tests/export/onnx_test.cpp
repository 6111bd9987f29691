// Models that only C++ can construct. python/tests/test_onnx.py runs the graphs in ONNX Runtime.

#include <gmock/gmock.h>

#include <gradfit/gradfit.hpp>

namespace gradfit::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

Model make_onnx_test_model(std::vector<std::string> features) {
  Model model;
  model.coefficients.assign(features.size(), 1);
  model.features = std::move(features);
  model.options.loss = Loss::squared;
  return model;
}

TEST(Onnx, RejectsEmptyAndDuplicateInputNames) {
  EXPECT_THAT([] { to_onnx(make_onnx_test_model({"a", ""})); },
              ThrowsMessage<Error>(HasSubstr("empty name")));
  EXPECT_THAT([] { to_onnx(make_onnx_test_model({"a", "b", "a"})); },
              ThrowsMessage<Error>(HasSubstr("two ONNX inputs would be named 'a'")));
}

TEST(Onnx, MatrixInputReplacesTheNamedInputs) {
  const Model model = make_onnx_test_model({"height", "width"});
  EXPECT_THAT(to_onnx(model), HasSubstr("height"));
  EXPECT_THAT(to_onnx(model, {.has_matrix_input = true}), Not(HasSubstr("height")));
}

}  // namespace
}  // namespace gradfit::test
