#include "fit/device.hpp"

#include "backend/device_backend.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "design/encode.hpp"
#include "options/options.hpp"

namespace gradfit::model {

void check_device(const Options& options) {
  if (options.device != Device::cuda) return;
  if (is_stochastic(options))
    fail(
        "stochastic and mini-batch gradient descent are sequential, so they cannot run on a GPU; "
        "drop @device, or use the default solver");
  get_cuda_backend();
}

void check_device(const Options& options, const Matrix& x) {
  if (x.is_on_device() && options.device != Device::cuda)
    fail("X is in the memory of a GPU; add @device(cuda), or copy it to the host");
  check_device(options);
}

void move_to_device(const Model& model, DataSource& rows) {
  if (model.options.device != Device::cuda) return;
  check_device(model.options);
  for (const Column& column : model.columns) {
    if (column.kind == ColumnKind::category)
      fail(
          "@device(cuda) needs numeric columns, but {} is a category; exclude it with @ignore, or "
          "drop @device",
          quote(column.name));
  }
  if (const Term* term = design::find_coded_term(model.design))
    fail(
        "@device(cuda) needs one stored number for each term, but {} has several features or "
        "factors; remove it from @formula, or drop @device",
        quote(term->name));
  rows.move_to_device(get_cuda_backend());
}

}  // namespace gradfit::model
