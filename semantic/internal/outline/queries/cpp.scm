(raw_string_literal) @literal

(using_declaration (_) @name) @import
(alias_declaration name: (_) @name) @type
(concept_definition name: (_) @name) @type
(namespace_definition name: (_) @name body: (_) @members) @module
(namespace_definition !name body: (_) @members) @group
(class_specifier name: (_) @name body: (_) @members) @class
(template_declaration parameters: (_) @signature (_) @inner .) @about
(access_specifier) @label
