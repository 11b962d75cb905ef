[(string) (template_string) (regex) (comment)] @literal

(hash_bang_line) @preamble
(import_statement source: (_) @name) @import
(import_statement (import_clause (named_imports) @entries)) @about
(import_statement (import_clause (identifier) @binds)) @about
(import_statement (import_clause (namespace_import (identifier) @binds))) @about
(export_statement "export" @signature source: (_) @name) @import @exports
(export_statement "export" @signature (export_clause) @entries) @import @exports

(export_statement declaration: (_) @inner) @about
(export_statement "default" @name value: (_)) @variable
(export_statement "default" @name value: [(arrow_function) (function_expression)]) @function
(export_statement "default" value: (object) @entries) @about

(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(class_declaration name: (_) @name body: (_) @members) @class
(method_definition name: (_) @name) @function
(method_definition ["get" "set" "static"] @signature) @about

(lexical_declaration (variable_declarator name: (identifier) @name)) @variable
(variable_declaration (variable_declarator name: (identifier) @name)) @variable
(lexical_declaration (variable_declarator name: (object_pattern (shorthand_property_identifier_pattern) @name))) @variable
(lexical_declaration "const") @const
(lexical_declaration . (variable_declarator value: [(arrow_function) (function_expression)])) @function
(variable_declaration . (variable_declarator value: [(arrow_function) (function_expression)])) @function

; An object that has functions is an API, and not only data.
(lexical_declaration . (variable_declarator name: (identifier)
  value: (object [(method_definition) (pair value: [(arrow_function) (function_expression)])]) @entries) .) @about
(variable_declaration . (variable_declarator name: (identifier)
  value: (object [(method_definition) (pair value: [(arrow_function) (function_expression)])]) @entries) .) @about

; CommonJS exports.
((expression_statement (assignment_expression left: (member_expression object: (_) @_object property: (_) @name))) @variable
  (#match? @_object "^(module|exports|module\\.exports)$"))
((expression_statement (assignment_expression left: (member_expression object: (_) @_object)
    right: [(arrow_function) (function_expression) (generator_function)])) @function
  (#match? @_object "^(module|exports|module\\.exports)$"))
((expression_statement (assignment_expression left: (member_expression object: (_) @_object)
    right: (class body: (_) @members))) @class
  (#match? @_object "^(module|exports|module\\.exports)$"))
((expression_statement (assignment_expression left: (_) @_target right: (object) @entries)) @about
  (#match? @_target "^module\\.exports$"))
((expression_statement (assignment_expression left: (identifier) @name right: (assignment_expression
    right: [(arrow_function) (function_expression) (generator_function)]))) @function
  (#match? @name "^exports$"))
((expression_statement (assignment_expression left: (_) @_target right: [(function_expression name: (_) @title) (class name: (_) @title)
    (assignment_expression right: (function_expression name: (_) @title))])) @about
  (#match? @_target "^(module\\.)?exports$"))

; Functions that are assigned to a property, under one name or two, and all that is put on a prototype.
((expression_statement (assignment_expression left: (member_expression object: (_) @owner property: (_) @name)
    right: [(arrow_function) (function_expression) (generator_function)])) @function
  (#match? @owner "^[\\w$.]+$") (#not-match? @owner "^(module|exports|module\\.exports|this(\\..*)?)$"))
((expression_statement (assignment_expression left: (member_expression object: (_) @owner property: (_) @name)
    right: (assignment_expression left: (member_expression property: (_) @name)
      right: [(arrow_function) (function_expression) (generator_function)]))) @function
  (#match? @owner "^[\\w$.]+$") (#not-match? @owner "^(module|exports|module\\.exports|this(\\..*)?)$"))
((expression_statement (assignment_expression left: (member_expression object: (_) @_object)
    right: (assignment_expression left: (member_expression property: (_) @name)
      right: [(arrow_function) (function_expression) (generator_function)]))) @function
  (#match? @_object "^(module|exports|module\\.exports)$"))
((expression_statement (assignment_expression left: (member_expression object: (_) @owner property: (_) @name))) @function
  (#match? @owner "\\.prototype$"))
((expression_statement (assignment_expression left: (member_expression) @owner right: (object) @entries)) @group
  (#match? @owner "^[\\w$.]+\\.prototype$"))
((expression_statement (call_expression function: (_) @_call arguments: (arguments . (_) @owner .
    (object [(method_definition) (pair value: [(arrow_function) (function_expression)])]) @entries .))) @group @ordered
  (#match? @_call "^Object\\.assign$") (#match? @owner "^[\\w$.]+$") (#not-match? @owner "^(exports|module\\.exports|this)$"))

(pair key: (_) @name) @field
(pair value: [(arrow_function) (function_expression) (generator_function)]) @function
(variable_declarator value: (object (shorthand_property_identifier) @name @field))
(export_statement value: (object (shorthand_property_identifier) @name @field))
(assignment_expression right: (object (shorthand_property_identifier) @name @item))

((expression_statement (call_expression function: (_) @_call arguments: (arguments . [(string) (template_string)] @name))) @test
  (#match? @_call "^(describe|context|suite|it|test)(\\.(only|skip|describe|concurrent))?$"))
((expression_statement (call_expression function: (_) @_call
    arguments: (arguments [(arrow_function body: (statement_block) @members) (function_expression body: (_) @members)]))) @about
  (#match? @_call "^(test\\.)?(describe|context|suite)(\\.(only|skip))?$"))
