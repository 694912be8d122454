"""Stands in for typing at run time, which a load, a link and a wrap cannot afford to import.

`Record` is typing.NamedTuple, less the code that it compiles for each class and annotation. A module
that uses these names needs `from __future__ import annotations`.
"""

from __future__ import annotations

__all__ = ["TYPE_CHECKING", "Any", "Record"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any
    from typing import NamedTuple as Record
else:
    from operator import itemgetter

    Any = object

    class _RecordType(type):
        def __new__(cls, name: str, bases: tuple, namespace: dict) -> type:
            fields = tuple(namespace.get("__annotations__", ()))
            namespace["_field_defaults"] = {field: namespace[field] for field in fields if field in namespace}
            namespace.update({field: property(itemgetter(index)) for index, field in enumerate(fields)})
            return super().__new__(cls, name, bases, {**namespace, "_fields": fields, "__slots__": ()})

    class Record(tuple, metaclass=_RecordType):
        def __new__(cls, *values: object, **named: object) -> Record:
            if named or len(values) != len(cls._fields):
                rest, defaults = cls._fields[len(values) :], cls._field_defaults
                try:
                    values += tuple([named.pop(field) if field in named else defaults[field] for field in rest])
                except KeyError as error:
                    raise TypeError(f"{cls.__name__} needs {error}") from None
                if named or len(values) != len(cls._fields):
                    raise TypeError(f"{cls.__name__} takes {', '.join(cls._fields)}")
            return tuple.__new__(cls, values)

        @classmethod
        def _make(cls, values: list) -> Record:
            return cls(*values)

        def _asdict(self) -> dict:
            return dict(zip(self._fields, self))

        def _replace(self, **changes: object) -> Record:
            values = tuple(map(changes.pop, self._fields, self))
            return type(self)(*values, **changes)  # any change that is left names no field, and raises

        def __getnewargs__(self) -> tuple:
            return tuple(self)

        def __repr__(self) -> str:
            return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in zip(self._fields, self))})"
