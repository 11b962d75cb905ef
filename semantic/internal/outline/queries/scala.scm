[(string) (interpolated_string_expression) (character_literal) (comment) (block_comment)] @literal

(package_clause !body) @preamble
(package_clause name: (_) @name body: (_) @members) @module
(import_declaration) @import @binds

(class_definition name: (_) @name) @class
(class_definition body: (_) @members) @about
(trait_definition name: (_) @name) @trait
(trait_definition body: (_) @members) @about
; An object may share the name of its companion class.
(object_definition "object" @signature name: (_) @name) @module
(object_definition body: (_) @members) @about
(enum_definition name: (_) @name body: (_) @members) @enum
(enum_case_definitions (_ name: (_) @name)) @variant
(type_definition name: (_) @name) @type
(given_definition name: (_) @name) @variable

(function_definition name: (_) @name) @function
(function_definition (parameters (parameter type: (_) @signature))) @about
(function_declaration name: (_) @name) @function
(function_declaration (parameters (parameter type: (_) @signature))) @about
(val_definition pattern: (identifier) @name) @const
(var_definition pattern: (identifier) @name) @variable
(val_declaration name: (_) @name) @field
(var_declaration name: (_) @name) @field
