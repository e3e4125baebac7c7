"""JSON Schemas of the two files, for editors. They check keys and shapes; `perfsweep plan` checks the rest."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

_SCALAR = {"type": ["string", "number", "boolean", "null"]}


class _AsTyped(GenerateJsonSchema):
    """perfsweep reads each value as the text that was typed, and an editor reads it as YAML's number or flag."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return dict(_SCALAR)

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """These take a short form, such as `repeats: 5` or `margin: 1%`."""
        full = super().function_before_schema(schema)
        if schema["schema"]["type"] == "model-fields":
            return full
        return full | {"type": ["object", "string", "integer"]} if "properties" in full else {"anyOf": [full, _SCALAR]}

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = {"$schema": _AsTyped.schema_dialect} | model.model_json_schema(schema_generator=_AsTyped)
    if "extends" in model.model_fields:
        schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]
    return schema
