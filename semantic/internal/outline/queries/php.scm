[(string) (encapsed_string) (heredoc) (nowdoc) (text) (comment)] @literal

(php_tag) @preamble
(namespace_definition !body) @preamble
(namespace_definition name: (_) @name body: (_) @members) @module
(namespace_use_declaration . (_) @name) @import @binds
(use_declaration . (_) @name) @import

(function_definition name: (_) @name) @function
(method_declaration name: (_) @name) @function
(class_declaration name: (_) @name body: (_) @members) @class
(interface_declaration name: (_) @name body: (_) @members) @interface
(trait_declaration name: (_) @name body: (_) @members) @trait
(enum_declaration name: (_) @name body: (_) @members) @enum
(enum_case name: (_) @name) @variant
(enum_case value: (_) @value) @about
(const_declaration (const_element . (name) @name)) @const
(property_declaration (property_element (variable_name) @name)) @field
