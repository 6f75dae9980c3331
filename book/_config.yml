title: Beyond Neural Collapse, reproduced
only_build_toc_files: true
exclude_patterns: [measured, figures]
execute:
  execute_notebooks: "off"  # papermill has executed them
parse:
  myst_enable_extensions: [colon_fence, dollarmath]
sphinx:
  extra_extensions: [sphinx-mathjax-offline, sphinx.ext.autodoc]
  config:
    nb_render_markdown_format: myst
    nb_output_stderr: remove
    myst_heading_anchors: 3
    autodoc_typehints: none
    autodoc_member_order: bysource
    default_role: literal
    html_show_copyright: false
    html_context: {default_mode: light}  # without it the theme logs an error
    html_theme_options:
      navbar_persistent: []  # or there are two search boxes, and the sidebar's button is dead
      footer_content_items: [extra-footer.html]  # the default names the wrong authors
      extra_footer: An independent reproduction. The paper's authors had no part in it.
      use_download_button: true
      home_page_in_toc: true
