[(string_literal) (verbatim_string_literal) (raw_string_literal) (interpolated_string_expression) (character_literal) (comment)] @literal

(using_directive (_) @name .) @import
(file_scoped_namespace_declaration) @preamble
(namespace_declaration name: (_) @name body: (_) @members) @module

(class_declaration name: (_) @name) @class
(class_declaration (declaration_list) @members) @about
(record_declaration name: (_) @name) @class
(record_declaration (declaration_list) @members) @about
(struct_declaration name: (_) @name body: (_) @members) @struct
(interface_declaration name: (_) @name body: (_) @members) @interface
(delegate_declaration name: (_) @name) @type
(enum_declaration name: (_) @name body: (_) @entries) @enum
(enum_member_declaration name: (_) @name) @variant
(enum_member_declaration value: (_) @value) @about

(method_declaration name: (_) @name) @function
(method_declaration (explicit_interface_specifier) @signature) @about
(method_declaration (type_parameter_list) @signature) @about
(method_declaration parameters: (_ (parameter type: (_) @signature))) @about
(constructor_declaration name: (_) @name) @function
(constructor_declaration parameters: (_ (parameter type: (_) @signature))) @about
(destructor_declaration "~" @signature name: (_) @name) @function
(operator_declaration operator: _ @name parameters: (_) @signature) @function
(indexer_declaration "this" @name parameters: (_) @signature) @function

(property_declaration name: (_) @name) @field
(event_declaration name: (_) @name) @field
(field_declaration (variable_declaration (variable_declarator . (identifier) @name))) @field
(event_field_declaration (variable_declaration (variable_declarator . (identifier) @name))) @field
