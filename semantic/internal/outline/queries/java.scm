[(string_literal) (character_literal) (line_comment) (block_comment)] @literal

(package_declaration) @preamble
(import_declaration [(scoped_identifier) (identifier)] @name) @import @binds

(class_declaration name: (_) @name body: (_) @members) @class
(record_declaration name: (_) @name body: (_) @members) @class
(interface_declaration name: (_) @name body: (_) @members) @interface
(annotation_type_declaration name: (_) @name body: (_) @members) @interface
(enum_declaration name: (_) @name body: (_) @entries) @enum
(enum_constant name: (_) @name) @variant
(enum_body_declarations ";" @members.after) @group

(method_declaration name: (_) @name) @function
(constructor_declaration name: (_) @name) @function
(compact_constructor_declaration name: (_) @name) @function
(annotation_type_element_declaration name: (_) @name) @function
; Type arguments are erased, so they make no overload.
(method_declaration parameters: (_ [
  (formal_parameter type: [(generic_type . (_) @signature) (type_identifier) @signature (scoped_type_identifier) @signature
    (array_type) @signature (integral_type) @signature (floating_point_type) @signature (boolean_type) @signature])
  (spread_parameter) @signature])) @about
(constructor_declaration parameters: (_ [(formal_parameter type: (_) @signature) (spread_parameter) @signature])) @about

(field_declaration declarator: (_ name: (_) @name)) @field
(constant_declaration declarator: (_ name: (_) @name)) @const
((field_declaration (modifiers) @_modifiers) @const (#match? @_modifiers "static\\s+final|final\\s+static"))
