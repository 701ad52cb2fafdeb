"""A typed function as a model sees it: a description, a JSON schema, and the validation of arguments."""

import contextlib
import copy
import datetime
import functools
import inspect
import json
import math
import operator
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import docstring_parser
import pydantic
import typing_extensions
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.tools.arguments import ArgumentError, read_input

_UNIONS = (typing.Union, types.UnionType)


class _SchemaGenerator(GenerateJsonSchema):
    """Leaves out the titles, which only repeat the names, and any default that JSON cannot hold."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> dict[str, Any]:
        made = super().default_schema(schema)
        if isinstance(default := made.get("default"), float) and not math.isfinite(default):
            del made["default"]
        return made


class Signature:
    """The parameters of a function.

    Attributes:
        parameters: The type of each parameter that the model writes.
        supplied: The type of each parameter that is hidden from the model and filled in by the caller.
    """

    def __init__(
        self, function: Callable[..., Any], supplied: tuple[type, ...] = (), name: str | None = None
    ) -> None:
        self.name = name or name_of(function)
        docstring = docstring_of(function)
        self.description = " ".join((docstring.description or "").split())
        descriptions = {p.arg_name: " ".join((p.description or "").split()) for p in docstring.params}
        self.parameters: dict[str, Any] = {}
        self.supplied: dict[str, type] = {}
        fields: dict[str, Any] = {}
        try:
            for key, parameter in self._open_parameters(function).items():
                if kind := _subclass_among(parameter.annotation, supplied):
                    self.supplied[key] = kind
                else:
                    self.parameters[key] = parameter.annotation
                    fields[f"p{len(fields)}"] = _field(parameter, descriptions.get(key))
            config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
            self._model = pydantic.create_model(self.name, __config__=config, **fields)
            self._schema = _parameters_schema(self._model)
        except NameError as error:
            raise UserError(f"tool {self.name}: in its types, {error}") from None
        except pydantic.PydanticUserError:
            raise UserError(f"tool {self.name}: a parameter has a type that a model cannot write") from None
        shown = self._schema["properties"]
        self._defaults = {
            key: json.dumps(each["default"]) for key, each in shown.items() if "default" in each
        }
        # An optional parameter is one that is not required: many chat templates cannot show `anyOf` null.
        self._shown = copy.deepcopy(self._schema)
        for each in self._shown["properties"].values():
            if each.get("default", ...) is None and each.get("anyOf", [])[1:] == [{"type": "null"}]:
                each.update(each.pop("anyOf")[0])
                del each["default"]

    def schema(self) -> dict[str, Any]:
        """Returns the function in OpenAI's format for tools. The caller may change it freely."""
        parameters = copy.deepcopy(self._shown)
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    def validate(
        self, arguments: str | Mapping[str, Any], today: datetime.date | None = None
    ) -> dict[str, Any]:
        """Returns every argument, defaults included, from JSON arguments or from a bracket call's input.

        JSON is not coerced, but for 3 and 3.0 being one number. Raises ArgumentError if they do not fit.
        """
        given = self._read(arguments, today)
        # The schema shows a default even where it does not fit its type, as in `limit: int = None`.
        defaults = self._defaults
        text = json.dumps(
            {k: v for k, v in given.items() if k not in defaults or json.dumps(v) != defaults[k]}
        )
        try:
            valid = self._validated(text, strict=not isinstance(arguments, str))
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            where = "".join(f", argument {name!r}" for name in fault["loc"][:1])
            raise ArgumentError(f"{self.name}{where}: {fault['msg']}") from None
        return {name: value for name, (_, value) in zip(self.parameters, valid, strict=True)}

    def _read(self, arguments: str | Mapping[str, Any], today: datetime.date | None) -> Mapping[str, Any]:
        """Returns the arguments by name, and refuses one that the schema does not have."""
        try:
            given = read_input(arguments, self._schema, today) if isinstance(arguments, str) else arguments
        except ArgumentError as error:
            raise ArgumentError(f"{self.name}: {error}") from None
        for name in () if self._schema.get("additionalProperties") else given:
            if name not in self.parameters:
                hint = suggestion(name, self.parameters) if self.parameters else "it takes none"
                raise ArgumentError(f"{self.name} has no argument {name!r}; {hint}")
        return given

    def _validated(self, text: str, strict: bool) -> pydantic.BaseModel:
        with contextlib.suppress(pydantic.ValidationError):
            return self._model.model_validate_json(text, strict=strict)
        whole = json.loads(text, parse_float=lambda n: int(float(n)) if float(n).is_integer() else float(n))
        return self._model.model_validate_json(json.dumps(whole), strict=strict)

    def _open_parameters(self, function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
        """Returns all but those that a `functools.partial` has bound, which may hold a key or a client."""
        bound = function.keywords if isinstance(function, functools.partial) else {}
        try:
            parameters = inspect.signature(function, eval_str=True).parameters
        except (TypeError, ValueError) as error:
            raise UserError(f"tool {self.name}: {error}") from None
        found = {key: parameter for key, parameter in parameters.items() if key not in bound}
        for key, parameter in found.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise UserError(f"tool {self.name}: the parameter {key} cannot be passed by name")
            if parameter.annotation is parameter.empty:
                raise UserError(f"tool {self.name}: the parameter {key} needs a type, as in `{key}: str`")
        return found


class SchemaSignature(Signature):
    """The parameters of a function of which only the JSON schema is known. `parameters` holds schemas."""

    def __init__(self, name: str, description: str, schema: Mapping[str, Any]) -> None:
        import jsonschema
        import referencing

        self.name, self.description = name, " ".join(description.split())
        self._schema = self._shown = {"type": "object", "properties": {}, **schema}
        kind = jsonschema.validators.validator_for(self._schema, jsonschema.Draft202012Validator)
        try:
            kind.check_schema(self._schema)
        except jsonschema.SchemaError as error:
            raise UserError(f"tool {name}: its schema is not valid: {error.message}") from None
        self.parameters, self.supplied = dict(self._schema["properties"]), {}
        # With a registry of its own, it fetches no address that the schema refers to.
        self._validator = kind(
            self._schema, registry=referencing.Registry(), format_checker=jsonschema.FormatChecker(["date"])
        )

    def validate(
        self, arguments: str | Mapping[str, Any], today: datetime.date | None = None
    ) -> dict[str, Any]:
        """Returns the arguments as JSON. Raises ArgumentError if they do not fit."""
        from referencing.exceptions import Unresolvable

        given = dict(self._read(arguments, today))
        try:
            json.dumps(given, allow_nan=False)
            fault = next(self._validator.iter_errors(given), None)
        except (ValueError, RecursionError, Unresolvable) as error:
            raise ArgumentError(f"{self.name}: {error}") from None
        if fault:
            where = "".join(f", argument {name!r}" for name in list(fault.path)[:1])
            raise ArgumentError(f"{self.name}{where}: {fault.message}")
        return given


def name_of(function: Any) -> str:
    """Returns the name of a function, of the one inside a partial, or of a callable object's class."""
    if isinstance(function, functools.partial):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def docstring_of(function: Any) -> docstring_parser.Docstring:
    """Returns the parsed docstring of a function, of the one inside a partial, or of a callable object."""
    if isinstance(function, functools.partial) and "__doc__" not in vars(function):
        return docstring_of(function.func)
    is_described_call = inspect.isfunction(call := type(function).__call__) and call.__doc__
    is_wrapper = hasattr(function, "__wrapped__")
    return docstring_parser.parse(
        inspect.getdoc(call if is_described_call and not is_wrapper else function) or ""
    )


def _subclass_among(annotation: Any, bases: tuple[type, ...]) -> type | None:
    """Returns the class in `Kind` or `Kind | None`, if it derives from one of `bases`."""
    choices = typing.get_args(annotation) if typing.get_origin(annotation) in _UNIONS else [annotation]
    return next((kind for kind in choices if type(kind) is type and issubclass(kind, bases)), None)


def _field(parameter: inspect.Parameter, description: str | None) -> tuple[Any, Any]:
    """Returns a type and a field. It goes by an alias, as pydantic forbids names like `schema` and `copy`."""
    kind = _with_portable_dicts(parameter.annotation, {})
    options: dict[str, Any] = {"alias": parameter.name} | (
        {"description": description} if description else {}
    )
    if isinstance(parameter.default, FieldInfo):
        kind = Annotated[kind, parameter.default]
    elif parameter.default is not parameter.empty:
        options["default"] = parameter.default
    return kind, pydantic.Field(**options)


def _with_portable_dicts(kind: Any, made: dict[Any, Any]) -> Any:
    """Replaces each `typing.TypedDict`, which pydantic refuses on Python 3.11, by its backport."""
    if typing.is_typeddict(kind):
        if kind not in made:
            hints = typing.get_type_hints(kind, include_extras=True)
            is_required = kind.__required_keys__.__contains__
            keys = {k: typing.Required[Any] if is_required(k) else typing.NotRequired[Any] for k in hints}
            made[kind] = typing.cast(Any, typing_extensions.TypedDict)(kind.__name__, keys)
            made[kind].__doc__ = kind.__doc__
            # The types come last, as they may name the dict itself.
            made[kind].__annotations__ = {k: _with_portable_dicts(hint, made) for k, hint in hints.items()}
        return made[kind]
    before, origin = typing.get_args(kind), typing.get_origin(kind)
    after = tuple(_with_portable_dicts(argument, made) for argument in before)
    if all(map(operator.is_, before, after)):
        return kind
    return (
        functools.reduce(operator.or_, after)
        if origin in _UNIONS
        else origin[after if after[1:] else after[0]]
    )


def _parameters_schema(model: type[pydantic.BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_SchemaGenerator)
    del schema["title"]
    return schema
