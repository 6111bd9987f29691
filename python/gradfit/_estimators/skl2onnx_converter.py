"""The skl2onnx converter of the estimators. It embeds the graph of gradfit's own ONNX export.

That graph computes in float64 for every input type, since the features need not be scaled.
"""

from typing import Any

import numpy as np
import onnx
from skl2onnx import update_registered_converter  # type: ignore[import-untyped]
from skl2onnx.common import data_types  # type: ignore[import-untyped]
from skl2onnx.common.utils_classifier import get_label_classes  # type: ignore[import-untyped]
from sklearn.base import ClassifierMixin, is_classifier

from gradfit import _core
from gradfit._estimators.conversion import ConvertedModel, has_string_labels
from gradfit._model import Model

_FLOAT_TYPES = (data_types.FloatTensorType, data_types.DoubleTensorType)
_CAST_DIGIT_COUNT = (
    8  # The significant digits that ONNX Runtime keeps when it casts a float to text.
)
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [False, True],
    "raw_scores": [True, False],
}


def register_converter(estimator_class: type) -> None:
    has_classes = issubclass(estimator_class, ClassifierMixin)
    update_registered_converter(
        estimator_class,
        "GradfitClassifier" if has_classes else "GradfitRegressor",
        _set_output_types,
        _convert_operator,
        options=_CLASSIFIER_OPTIONS if has_classes else None,
    )


def _choose_value_type(operator: Any) -> Any:
    """Returns the tensor type of the predicted values or probabilities: float64 if an input is."""
    output = operator.outputs[-1]
    is_double = [isinstance(x.type, data_types.DoubleTensorType) for x in operator.inputs]
    # `ZipMap` is defined only for float32. A meta-estimator before it has already set that type.
    needs_float = any(
        consumer.type == "SklearnZipMap" for consumer in output.operators_inputs_
    ) or (is_double[0] and isinstance(output.type, data_types.FloatTensorType))
    if any(is_double) and not needs_float:
        return data_types.DoubleTensorType
    return data_types.FloatTensorType


def _set_output_types(operator: Any) -> None:
    """Sets the types and shapes that skl2onnx gives the outputs of a linear model."""
    estimator, outputs = operator.raw_operator, operator.outputs
    row_count = operator.inputs[0].get_first_dimension()
    value_type = _choose_value_type(operator)
    if not is_classifier(estimator):
        target_count = len(estimator._convert_for_export().model.intercepts)
        outputs[0].set_type(value_type([row_count, target_count]))
        return
    classes = get_label_classes(operator.scope_inst, estimator)
    label_type = (
        data_types.StringTensorType if has_string_labels(classes) else data_types.Int64TensorType
    )
    outputs[0].set_type(label_type([row_count]))
    outputs[1].set_type(value_type([row_count, len(classes)]))
    for consumer in outputs[1].operators_inputs_:
        if consumer.type == "SklearnZipMapColumns":
            for column in list(consumer.outputs)[1:]:
                column.set_type(value_type([row_count]))


def _convert_operator(scope: Any, operator: Any, container: Any) -> None:
    estimator = operator.raw_operator
    converted: ConvertedModel = estimator._convert_for_export()
    converted.has_matrix_input = True
    if is_classifier(estimator):
        classes = get_label_classes(scope, estimator)
        converted.has_string_labels = has_string_labels(classes)
        converted.model = converted.model.replace_labels(
            [str(label if converted.has_string_labels else int(label)) for label in classes]
        )
        has_raw_scores = container.get_options(estimator, {"raw_scores": False})["raw_scores"]
        if has_raw_scores or not hasattr(estimator, "predict_proba"):
            converted.scores = _core.OnnxScores.margins
    _GraphEmbedder(scope, operator, container).embed_model(
        onnx.load_model_from_string(converted.to_onnx())
    )


def _check_float_levels(model: Model, column_name: str, is_float32: bool) -> None:
    """Raises ValueError if a level of the column cannot be recovered from a float input."""
    column = next(item for item in model.info["columns"] if item["name"] == column_name)
    for level in column["levels"]:
        try:
            number = float(level)
        except ValueError:
            continue
        value = float(np.float32(number)) if is_float32 else number
        if not value.is_integer():
            value = float(f"{value:.{_CAST_DIGIT_COUNT}g}")
        if value != number:
            raise ValueError(
                f"The level {level!r} of the column {column_name!r} does not survive ONNX's "
                "conversion of floats to text; convert the column to strings in X or initial_types."
            )


class _GraphEmbedder:
    """Copies a graph into skl2onnx's container, between the variables of ``operator``."""

    def __init__(self, scope: Any, operator: Any, container: Any) -> None:
        self._scope, self._operator, self._container = scope, operator, container
        self._estimator = operator.raw_operator
        self._variable_by_name = {str(x.raw_name): x for x in operator.inputs}

    def embed_model(self, model: Any) -> None:
        opsets = {opset.domain: opset.version for opset in model.opset_import}
        if self._container.target_opset < opsets[""]:
            raise ValueError(
                f"This {type(self._estimator).__name__} needs target_opset={opsets['']} or later, "
                f"got {self._container.target_opset}."
            )
        graph = model.graph
        names = self._connect_inputs(graph.input)
        for tensor in graph.initializer:
            names[tensor.name] = self._add_constant(onnx.numpy_helper.to_array(tensor))
        for node in graph.node:
            names |= {name: self._scope.get_unique_variable_name(name) for name in node.output}
            self._container.add_node(
                node.op_type,
                [names[name] for name in node.input],
                [names[name] for name in node.output],
                op_domain=node.domain,
                op_version=opsets[node.domain] if node.domain else None,
                name=self._scope.get_unique_operator_name(node.op_type),
                **{item.name: onnx.helper.get_attribute_value(item) for item in node.attribute},
            )
        for output, variable in zip(graph.output, self._operator.outputs, strict=True):
            tensor_name = self._add_reshape(names[output.name], [-1, *variable.type.shape[1:]])
            element_type = variable.type.to_onnx_type().tensor_type.elem_type
            self._container.add_node(
                "Cast",
                tensor_name,
                variable.full_name,
                name=self._scope.get_unique_operator_name("Cast"),
                to=element_type,
            )

    def _connect_inputs(self, inputs: Any) -> dict[str, str]:
        """Returns the tensor that feeds each of the graph's ``inputs``, by the input's name."""
        column_names = getattr(self._estimator, "_column_names", None)
        if column_names is None:
            if len(inputs) > 1:
                raise ValueError(
                    f"This {type(self._estimator).__name__} was fitted with an offset, for which "
                    "skl2onnx has no input; use its own to_onnx method."
                )
            column_count = inputs[0].type.tensor_type.shape.dim[1].dim_value
            return {inputs[0].name: self._add_matrix(column_count)}
        if all(item.name in self._variable_by_name for item in inputs):
            return {item.name: self._add_named_column(item) for item in inputs}
        matrix = self._add_matrix(len(column_names))
        names = {}
        for item in inputs:
            index = self._add_constant(np.array(column_names.index(item.name), np.int64))
            column = self._add_node("Gather", [matrix, index], axis=1)
            if item.type.tensor_type.elem_type == onnx.TensorProto.STRING:
                column = self._add_level_texts(column, item.name, self._operator.inputs)
            names[item.name] = column
        return names

    def _add_named_column(self, graph_input: Any) -> str:
        variable = self._variable_by_name[graph_input.name]
        element_type = graph_input.type.tensor_type.elem_type
        if element_type != onnx.TensorProto.STRING:
            self._check_numeric_type(variable)
        column = self._add_reshape(variable.full_name, [-1])
        if element_type == onnx.TensorProto.STRING and isinstance(variable.type, _FLOAT_TYPES):
            column = self._add_cast(column, onnx.TensorProto.DOUBLE)
            return self._add_level_texts(column, graph_input.name, [variable])
        return self._add_cast(column, element_type)

    def _add_level_texts(self, numbers: str, column_name: str, variables: Any) -> str:
        """Returns the text of each of the float64 ``numbers``, which come from ``variables``."""
        is_float32 = any(isinstance(x.type, data_types.FloatTensorType) for x in variables)
        _check_float_levels(self._estimator.model_, column_name, is_float32)
        integers = self._add_cast(numbers, onnx.TensorProto.INT64)
        is_integer = self._add_node(
            "Equal", [numbers, self._add_cast(integers, onnx.TensorProto.DOUBLE)]
        )
        texts = [self._add_cast(x, onnx.TensorProto.STRING) for x in (integers, numbers)]
        return self._add_node("Where", [is_integer, *texts])

    def _add_matrix(self, column_count: int) -> str:
        """Returns the operator's inputs as one float64 matrix, in the order of the fit."""
        variables = list(self._operator.inputs)
        feature_names = list(getattr(self._estimator, "feature_names_in_", ()))
        if sorted(feature_names) == sorted(self._variable_by_name):
            variables = [self._variable_by_name[name] for name in feature_names]
        widths = [variable.get_second_dimension() for variable in variables]
        if all(isinstance(width, int) for width in widths) and sum(widths) != column_count:
            raise ValueError(
                f"The inputs have {sum(widths)} columns, but {type(self._estimator).__name__} was "
                f"fitted on {column_count}; correct X or initial_types."
            )
        for variable in variables:
            self._check_numeric_type(variable)
        blocks = [self._add_cast(x.full_name, onnx.TensorProto.DOUBLE) for x in variables]
        return blocks[0] if len(blocks) == 1 else self._add_node("Concat", blocks, axis=1)

    def _check_numeric_type(self, variable: Any) -> None:
        if isinstance(variable.type, data_types.StringTensorType):
            raise ValueError(
                f"The input {variable.raw_name!r} has strings, but the ONNX model needs numbers; "
                "convert it in X or in initial_types, a date to days since 1970."
            )

    def _add_node(self, op_type: str, inputs: list[str], **attributes: int) -> str:
        output: str = self._scope.get_unique_variable_name(op_type)
        node_name = self._scope.get_unique_operator_name(op_type)
        self._container.add_node(op_type, inputs, output, name=node_name, **attributes)
        return output

    def _add_cast(self, tensor_name: str, element_type: int) -> str:
        return self._add_node("Cast", [tensor_name], to=element_type)

    def _add_reshape(self, tensor_name: str, shape: list[int]) -> str:
        shape_name = self._add_constant(np.array(shape, np.int64))
        return self._add_node("Reshape", [tensor_name, shape_name])

    def _add_constant(self, values: Any) -> str:
        name: str = self._scope.get_unique_variable_name("constant")
        element_type = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
        self._container.add_initializer(name, element_type, values.shape, values.ravel())
        return name
