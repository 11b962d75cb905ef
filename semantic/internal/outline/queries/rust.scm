[(string_literal) (raw_string_literal) (char_literal) (line_comment) (block_comment)] @literal

(attribute_item) @attribute
(inner_attribute_item) @item

(use_declaration argument: (_) @name) @import
(use_declaration (visibility_modifier) @signature) @about
(use_declaration argument: (use_as_clause alias: (_) @binds)) @about
(use_declaration argument: (scoped_identifier path: (_) @owner name: (_) @entries.single)) @about
(use_declaration argument: (scoped_use_list path: (_) @owner list: (_) @entries)) @about
(use_list (scoped_use_list path: (_) @owner list: (_) @entries) @import)
(use_list (scoped_identifier path: (_) @owner name: (_) @entries.single) @import)
(extern_crate_declaration name: (_) @name) @import

(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @function
(const_item name: (_) @name) @const
(static_item name: (_) @name) @static
(type_item name: (_) @name) @type
(associated_type name: (_) @name) @type
(macro_definition name: (_) @name) @macro

(mod_item name: (_) @name) @module
(mod_item body: (_) @members) @about
(foreign_mod_item body: (_) @members) @group
(trait_item name: (_) @name body: (_) @members) @trait

(struct_item name: (_) @name) @struct
(struct_item body: (field_declaration_list) @entries) @about
(union_item name: (_) @name body: (_) @entries) @struct
(field_declaration name: (_) @name) @field

(enum_item name: (_) @name body: (_) @entries) @enum
(enum_item body: (_ (enum_variant body: (_) @payload))) @about
(enum_variant name: (_) @name) @variant
(enum_variant value: (_) @value) @about

(impl_item type: (_) @name body: (_) @members) @impl
(impl_item trait: (_) @signature) @about

; Items do not run, so a macro that makes items can stand anywhere.
(source_file [(macro_invocation) (expression_statement (macro_invocation))] @item)
(declaration_list [(macro_invocation) (expression_statement (macro_invocation))] @item)
