[(line_string_literal) (multi_line_string_literal) (raw_string_literal) (regex_literal) (comment) (multiline_comment)] @literal

(import_declaration (identifier) @name) @import

(class_declaration name: (_) @name body: (_) @members) @class
(class_declaration "struct") @struct
(class_declaration "enum") @enum
(class_declaration "extension") @impl
(class_declaration "extension" (inheritance_specifier) @signature) @about
(protocol_declaration name: (_) @name body: (_) @members) @interface
(typealias_declaration "typealias" . (type_identifier) @name) @type
(enum_entry name: (simple_identifier) @name) @variant
(enum_entry raw_value: (_) @value) @about

; Argument labels are part of a function's name.
(function_declaration "func" . (_) @name) @function
(function_declaration (parameter) @signature) @about
(protocol_function_declaration "func" . (_) @name) @function
(protocol_function_declaration (parameter) @signature) @about
(init_declaration "init" @name) @function
(init_declaration (parameter) @signature) @about
(deinit_declaration "deinit" @name) @function
(subscript_declaration "subscript" @name (parameter) @signature) @function

(property_declaration name: (pattern (simple_identifier) @name)) @variable
(class_body (property_declaration) @field)
(protocol_property_declaration name: (pattern (simple_identifier) @name)) @field
