[(string) (comment)] @literal

(module . (expression_statement (string)) @preamble)
(module . (comment)+ . (expression_statement (string)) @preamble)
(future_import_statement "import" @entries.after) @import @exports
(import_statement . name: (_) @name) @import
(import_statement . name: (dotted_name . (identifier) @binds .) .) @about
(import_statement . name: (aliased_import alias: (_) @binds) .) @about
(import_from_statement module_name: (_) @name "import" @entries.after) @import

(decorated_definition definition: (_) @inner) @about
; A property's getter, setter and deleter share a name.
((decorated_definition (decorator (attribute attribute: (_) @signature))) @about
  (#match? @signature "^(setter|getter|deleter)$"))
((decorated_definition (decorator) @ordered) @about
  (#match? @ordered "^@[\\w.]*(middleware|before_request|after_request)"))

(function_definition name: (_) @name) @function
(function_definition body: (block . (expression_statement (string) @docstring))) @about
((function_definition name: (_) @repeatable) @about (#match? @repeatable "^_$"))

(class_definition name: (_) @name body: (_) @members) @class
(class_definition body: (block . (expression_statement (string) @docstring))) @about
(class_definition body: (block . (expression_statement (string)) @preamble))
((class_definition superclasses: (_) @enumeration) @about (#match? @enumeration "(Enum|Flag|Choices)\\b"))

(expression_statement (assignment left: (identifier) @name)) @variable
(expression_statement (assignment left: (pattern_list (identifier) @name))) @variable
(class_definition body: (block (expression_statement (assignment right: (_) @value)) @about))
; A dataclass wants its fields without a default first.
(expression_statement (assignment !right)) @about @leading
(type_alias_statement . (type) @name) @type
