[(string_literal) (character_literal) (line_comment) (multiline_comment)] @literal

(package_header) @preamble
(import_list) @inline
(import_header (identifier) @name) @import @binds

(class_declaration (type_identifier) @name) @class
(class_declaration "interface") @interface
(class_declaration (class_body) @members) @about
(class_declaration (enum_class_body) @entries) @enum
(enum_entry (simple_identifier) @name) @variant
(object_declaration (type_identifier) @name) @class
(object_declaration (class_body) @members) @about
(companion_object (class_body) @members) @group
(type_alias . (type_identifier) @name) @type

(function_declaration (simple_identifier) @name) @function
(function_declaration (user_type) @owner . (simple_identifier)) @about
(function_declaration (function_value_parameters (parameter (_) @signature .))) @about
(secondary_constructor "constructor" @name) @function
(secondary_constructor (function_value_parameters (parameter (_) @signature .))) @about
(property_declaration (variable_declaration (simple_identifier) @name)) @variable
(class_body (property_declaration) @field)
[(getter) (setter)] @continuation
