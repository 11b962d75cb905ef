[(string_literal) (char_literal) (system_lib_string) (preproc_arg) (comment)] @literal

(preproc_include path: (_) @name) @import
(preproc_def name: (_) @name) @macro
(preproc_function_def name: (_) @name) @macro
(preproc_ifdef name: (_) @name @members.after) @group
(preproc_if condition: (_) @name @members.after) @group
(preproc_else "#else" @members.after) @group
(preproc_elif condition: (_) @name @members.after) @group
(linkage_specification body: (declaration_list) @members) @group

; The name of a declaration is at the bottom of its declarators.
(function_definition declarator: (_) @declarator) @function
(declaration declarator: (_) @declarator) @variable
(field_declaration declarator: (_) @declarator) @field
(type_definition declarator: (_) @declarator) @type

(struct_specifier name: (_) @name body: (_) @members) @struct
(union_specifier name: (_) @name body: (_) @members) @struct
(enum_specifier name: (_) @name body: (_) @entries) @enum
(enum_specifier !name body: (_) @entries) @group
(enumerator name: (_) @name) @variant
(enumerator value: (_) @value) @about
(type_definition type: (struct_specifier body: (_) @members)) @struct
(type_definition type: (enum_specifier body: (_) @entries)) @enum
(field_declaration type: (_) @inner !declarator) @about
